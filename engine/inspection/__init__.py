"""Feature importance, SHAP values, partial dependence and ensemble diagnostics."""
