"""The small models of `catalyst.contrib`."""
