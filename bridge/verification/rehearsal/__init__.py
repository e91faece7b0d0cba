"""Rehearsals: every planned epoch of a project, with a few batches and scripted scores.

They show what a short run cannot: the whole schedule, when it stops, and which epochs it keeps.
"""
