"""The processes that steps need: commands' children, workers, and killing what they leave behind."""

# `reaper` and `families` share these. The first must not import the second until it has to, as psutil loads slowly.
MARKS = "_STEP_LINEAGE"  # The variable that holds a process's marks. It has several if a step runs fanfold.
KILL_ALL = b"all"  # The line that tells a watchdog to kill all the engine's descendants now.
