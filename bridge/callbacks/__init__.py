"""The logic of the built-in callbacks, shared by all generations."""
