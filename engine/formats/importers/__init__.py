"""Readers for the model files of other libraries."""
