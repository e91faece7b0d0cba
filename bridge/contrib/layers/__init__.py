"""The layers of `catalyst.contrib`, with its parameter names and its order of random draws."""
