"""Catalyst's own programs, such as `catalyst-dl`, which the name tables serve.

A subcommand is a module with Catalyst's three functions: `build_args`, `parse_args` and `main`.
"""
