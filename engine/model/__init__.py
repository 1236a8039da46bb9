"""The immutable model representation that every learner and importer produces."""
