"""Catalyst 20.x: its signatures and names, over the shared runtime."""
