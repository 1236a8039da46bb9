"""Inference: a model is compiled to a flat program, and its trees to the fastest applicable layout."""
