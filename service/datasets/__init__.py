"""Datasets: uploaded once, typed and profiled, and never changed."""
