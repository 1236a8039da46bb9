"""Diagnostics of how the estimators of an ensemble combine."""
