"""The ways to describe and run work from Python: `map`, `stream`, `run` and `Flow`."""
