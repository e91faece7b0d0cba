"""The optimizers of `catalyst.contrib`, with its state keys. None equals one of torch's."""
