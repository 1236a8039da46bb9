"""Settings, errors, logging and helpers that every layer uses."""
