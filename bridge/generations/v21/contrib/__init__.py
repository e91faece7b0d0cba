"""Contrib classes whose signature or formula is that of Catalyst 21.x."""
