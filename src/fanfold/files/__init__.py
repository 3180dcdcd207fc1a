"""Item readers and result writers. Everything here blocks, and fails only with `StepError`."""
