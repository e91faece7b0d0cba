"""The optimizers of `catalyst.contrib`, with its state keys. None has a twin in torch."""
