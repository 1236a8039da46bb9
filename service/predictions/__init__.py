"""Predictions from stored models: one core shared by JSON, files and the Open Inference Protocol."""
