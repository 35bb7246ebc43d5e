"""Tables, ids, logs, features and splits: everything between a user's files and row numbers."""
