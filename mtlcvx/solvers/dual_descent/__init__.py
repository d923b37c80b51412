"""Dual coordinate descent under a task kernel: the method for wide sparse data."""
