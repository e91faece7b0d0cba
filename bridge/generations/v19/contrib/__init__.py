"""Contrib classes whose signature or formula is that of Catalyst 19.x."""
