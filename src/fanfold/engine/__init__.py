"""Hosts many runs: prepares each, starts its driver, and lets callers follow it."""
