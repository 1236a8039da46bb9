"""Parsing of cell text into typed values. Uploads and predictions share these rules."""
