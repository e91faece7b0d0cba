"""A project made of built-in parts, as plain Lightning without a runner."""
