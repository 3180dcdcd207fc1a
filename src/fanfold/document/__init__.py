"""From a workflow file or a dict to a `Document`, with every problem of form found on the way."""
