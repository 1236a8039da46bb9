"""The learning algorithms, one module or package each. `registry` is the entry point."""
