"""Gives Lookahead the hook tables that PyTorch 2 expects, and corrects ignored arguments."""

from collections import OrderedDict

import tables.contrib_fixes  # noqa: F401
from catalyst.contrib.nn.optimizers import Lookahead

for event in ("step", "state_dict", "load_state_dict"):
    for moment in ("pre", "post"):
        setattr(Lookahead, f"_optimizer_{event}_{moment}_hooks", OrderedDict())
