"""One rewrite to a file: `rewrite` takes the project and a source, and returns the new tree."""
