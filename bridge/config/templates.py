"""Placeholders that a template engine or a shell should have filled in."""

import re

RENDER_IT = "render the template first, or write the value; configs are read as they stand"

_PLACEHOLDER = re.compile(r"\{\{[^{}\n]*\}\}|\{%[^{}\n]*%\}|\$\{[^{}\n]+\}|<%[^<>\n]*%>")


def template_in(value: object) -> str | None:
    """Return the first placeholder in a text."""
    found = _PLACEHOLDER.search(value) if isinstance(value, str) else None
    return found[0] if found else None
