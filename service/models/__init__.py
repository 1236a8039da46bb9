"""Stored models: versions, aliases and estimators."""
