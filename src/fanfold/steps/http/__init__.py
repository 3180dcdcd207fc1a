"""The `http` step."""
