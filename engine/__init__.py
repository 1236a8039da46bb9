"""Tree ensembles on NumPy and Numba: arrays in, arrays out."""
