"""The default algorithm: a portfolio of other learners, trained on folds and blended on out-of-fold predictions."""
