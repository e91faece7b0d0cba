"""Data-parallel training: each rank's share of the data, and keeping the ranks' models equal."""
