"""Metric formulas, shared by all generations."""
