"""The processes that steps need: commands' children, workers, and killing what they leave behind."""
