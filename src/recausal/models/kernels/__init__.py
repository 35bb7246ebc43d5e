"""Compiled inner loops. Importing any of them loads Numba, so callers do it at the last moment."""
