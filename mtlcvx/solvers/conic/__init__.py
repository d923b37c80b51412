"""Penalties that are conic programs, solved whole, with the rows reduced to one block per task."""
