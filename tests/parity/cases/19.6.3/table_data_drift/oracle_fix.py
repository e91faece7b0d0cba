"""Restores what Catalyst used of other libraries. pandas must not see the stand-in for pyarrow."""

import importlib
import sys
import types

sys.modules["pyarrow"] = None
importlib.import_module("tables.removed")
del sys.modules["pyarrow"]
sys.modules["jpeg4py"] = types.ModuleType("jpeg4py")  # imported beside mixup, and not used
