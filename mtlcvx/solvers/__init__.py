"""The fast methods, the choice among them, and the loop that runs any of them."""
