"""Metrics and curves of predictions against labels."""
