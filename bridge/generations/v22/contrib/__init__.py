"""Contrib classes whose signature or formula is that of Catalyst 22.x alone."""
