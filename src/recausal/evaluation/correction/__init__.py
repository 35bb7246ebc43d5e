"""Metrics over all pairs, from a test that holds only those that a biased process logged."""
