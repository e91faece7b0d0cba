"""One rewrite to a file: `edits` finds with `ast`, and returns narrow changes to the text."""
