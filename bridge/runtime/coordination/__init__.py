"""Starts the ranks of a run and lets them communicate, even before there is a process group."""
