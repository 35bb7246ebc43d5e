"""Methods that correct selection by weighting logged rows or imputing the missing ones."""
