"""Catalyst 21.x: its signatures and names, over the shared runtime."""
