"""Any loss, through a sequence of models of it that the compiled methods can solve."""
