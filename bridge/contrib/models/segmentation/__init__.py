"""The parts of segmentation nets. Attribute names are the keys of old checkpoints.

Parts are made in the order in which Catalyst made them, so that a seed gives the same weights.
"""
