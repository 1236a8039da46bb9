"""The entry point for training: fit a model, validate it, and build the artifacts stored with it."""
