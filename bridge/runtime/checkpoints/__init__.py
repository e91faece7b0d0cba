"""Writing and reading checkpoint files."""
