"""What performs one attempt of a step: a Python function, an HTTP request or a command."""
