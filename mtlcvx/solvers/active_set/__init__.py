"""Proximal Newton steps on the weights in use: the method for L1 and L2,1."""
