"""The browser console and the API reference: static files that call the public API."""
