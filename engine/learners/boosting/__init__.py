"""Gradient boosting. There is one implementation; a preset only selects defaults."""
