"""Samplers, datasets and loader wrappers, shared by all generations."""
