"""The metrics and metric callbacks of 21.x, under the signatures and names of its releases."""
