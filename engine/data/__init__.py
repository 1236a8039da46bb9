"""Training data, and the preprocessing that precedes tree growth."""
