"""Hyperparameter search, independent of where trials are stored and of which worker runs them."""
