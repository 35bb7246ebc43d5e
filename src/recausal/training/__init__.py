"""`train`: from tables to a tuned, checked model."""
