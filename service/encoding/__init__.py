"""Conversion of tables and request bodies to the numeric matrices of the engine."""
