"""Catalyst 19.x: its signatures and names, over the shared runtime."""
