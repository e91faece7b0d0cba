#!/usr/bin/env python3
"""Lists function bodies and docstrings under a folder that also stand in real Catalyst.

  overlap bridge/

Compares with every release that oracle/catalyst has installed. Signatures are ignored.
"""

import ast
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

LINES, WORDS = 6, 14
PLAIN = re.compile(r"(self\.\w+(: .*)? = (\w+|\[\]|\{\})|super\(\).*|else:|try:|pass|return \w*)$")
warnings.simplefilter("ignore")


def runs(items, length):
    return {tuple(items[start : start + length]) for start in range(len(items) - length + 1)}


def passages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            docstring = ast.get_docstring(node) or ""
            found = runs(re.findall(r"[a-z]+", docstring.lower()), WORDS)
            if isinstance(node, ast.FunctionDef):
                body = "\n".join(map(ast.unparse, node.body[bool(docstring) :]))
                found |= runs(
                    [line.strip() for line in body.splitlines() if not PLAIN.match(line.strip())],
                    LINES,
                )
            yield node, found


home = Path(os.environ.get("ORACLE_HOME", Path(tempfile.gettempdir(), "catalyst-oracle")))
known = set().union(
    *(found for path in home.glob("*/catalyst/**/*.py") for _, found in passages(path))
)
if not known:
    sys.exit("no release is installed: run oracle/catalyst once")
hits = [
    f"{path}:{node.lineno}: {node.name}"
    for path in sorted(Path(sys.argv[1]).rglob("*.py"))
    for node, found in passages(path)
    if found & known
]
print(*hits, f"{len(hits)} places share text with Catalyst", sep="\n")
sys.exit(bool(hits))
