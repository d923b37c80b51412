"""Products with dense and sparse rows, and small factorisations."""
