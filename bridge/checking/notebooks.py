"""A notebook's code cells, and what in them is IPython's and not Python."""

import json
import re
from pathlib import Path
from typing import Any

from bridge.errors import ConfigError

MAGIC = re.compile(
    r"^([ \t]*)(?:(?:[\w, ]+=\s*)?(?:!(?!=)|%[a-z%]|\?)(?:.*\\\n)*.*"
    r"|[\w.*]+\?+[ \t]*$"  # a request for help
    r"|(?:cd|ls|pip|conda|mkdir) [^=(\n].*)",  # IPython takes these without their `%`
    re.MULTILINE,
)
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun")


def parse_notebook(text: str, path: Path) -> tuple[Any, dict[int, str]]:
    """The whole notebook, and the code of each code cell by its number among all cells."""
    try:
        notebook = json.loads(text)
        cells = enumerate(notebook["cells"], 1)
        codes = {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, LookupError, TypeError, RecursionError):
        fix = "save it again from Jupyter"
        raise ConfigError("not a notebook of format 4", fix=fix, where=path) from None
    return notebook, codes


def is_another_language(code: str) -> bool:
    """Whether a cell's magic, such as `%%bash`, keeps it from running as Python."""
    return code.lstrip().startswith("%%") and not code.lstrip().startswith(_PYTHON_CELL_MAGICS)
