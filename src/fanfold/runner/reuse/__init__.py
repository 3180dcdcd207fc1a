"""For a retry: knows items again, and answers requests from what earlier tries recorded for them."""
