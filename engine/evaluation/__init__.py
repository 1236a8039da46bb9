"""Split strategies, validation, out-of-bag predictions and conformal intervals."""
