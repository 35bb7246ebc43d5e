"""What a new policy would earn, from the log of another."""
