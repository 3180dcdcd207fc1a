"""`Flow`: builds, from Python callables, the same documents that workflow files give."""
