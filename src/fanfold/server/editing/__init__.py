"""What an editor needs: changing a workflow's text without disturbing it, and checking text that is not saved."""
