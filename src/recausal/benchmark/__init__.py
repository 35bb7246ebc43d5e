"""One fair comparison of methods."""
