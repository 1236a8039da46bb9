"""SHAP values: the contribution of each feature to a prediction."""
