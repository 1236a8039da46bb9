"""The training job: validating its request, preparing its rows, and running its hyperparameter search."""
