"""The losses of `catalyst.contrib`."""
