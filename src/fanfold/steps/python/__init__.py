"""The `python` step: finding a user's function, calling it, and reading what came of that."""
