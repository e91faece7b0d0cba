"""Three tables in one process. Each seeds itself and records as it is imported."""

import importlib

for part in ("losses", "layers", "optimizers"):
    importlib.import_module(f"tables.contrib_{part}")
