"""Where runs are recorded: the journal, and what readers need beside it."""
