"""How likely each logged row was to be logged, and the weights that undo it."""
