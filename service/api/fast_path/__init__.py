"""Prediction routes in plain ASGI, which bypass FastAPI."""
