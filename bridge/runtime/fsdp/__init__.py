"""Sharded training: torch's `fully_shard` on a runner's own models, while a training loader runs.

Between training loaders the models and optimizers are plain, so validation, checkpoints, resuming
and the callbacks of an epoch need to know nothing of it.
"""
