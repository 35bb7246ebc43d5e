"""Models that take the log at face value."""
