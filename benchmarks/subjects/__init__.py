"""What is measured. `python -m benchmarks.subjects.NAME WORK SIZE CAP` prints its figures as one line of JSON."""
