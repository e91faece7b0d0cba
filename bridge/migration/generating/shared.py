"""The templates that are copied into the new package, cut down to what it uses."""

import ast
import functools

from bridge.migration.rendering import template

SHARED = (
    "collecting tracking exporting phases reports class_metrics guards resuming numbered results "
    "devices events loaders progress metrics formulas means batches optimization checkpoints "
    "building quirks"
)
"""Each imports only from those after it."""


@functools.cache
def homes() -> dict[str, str]:
    """The module of each function and class, but for the quirks, which are read from theirs."""
    return {
        node.name: stem
        for stem in SHARED.split()[:-1]
        for node in ast.parse(template(f"{stem}.py")).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    }
