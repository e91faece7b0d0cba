"""Catalyst 22.x: its signatures and names, over the shared runtime."""
