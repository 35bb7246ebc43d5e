"""One file for each bias that `diagnose` looks for."""
