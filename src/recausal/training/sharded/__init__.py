"""Least-squares training over a folder of Parquet files, in blocks that no one process holds together.

`survey` numbers the ids, `blocks` deals the rows out by user, `recipes` states a method's loss from counts,
`solver` runs the sweeps, `histories` writes what users have seen to disk, and `training` leads through them.
"""
