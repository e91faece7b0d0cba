"""Losses, layers, optimizers and schedulers, shared by all generations."""
