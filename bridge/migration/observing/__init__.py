"""Reads a started stage into a `Recipe`, whether a config or a script has made it."""
