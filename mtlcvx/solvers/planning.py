"""The choice of method."""
