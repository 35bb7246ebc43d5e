"""Methods: each a short recipe that says what to minimise."""
