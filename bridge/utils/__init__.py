"""Helpers behind `catalyst.utils`, shared by all generations."""
