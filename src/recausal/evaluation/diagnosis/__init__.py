"""How a log is biased, and what to do about it."""
