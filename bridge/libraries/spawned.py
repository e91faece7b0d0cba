"""The first code that a spawned process runs, before it is given its parent's `sys.path`."""

import importlib
import sys
from pathlib import Path

if __name__ == "<run_path>":
    sys.path.append(str(Path(__file__).parents[2]))
    importlib.import_module("bridge.libraries.adapting").adapt_libraries()
