"""Stands in for torchnet, whose meters this release imports and this case does not use."""

import sys
from unittest.mock import MagicMock

for name in ("torchnet", "torchnet.meter"):
    sys.modules[name] = MagicMock()
