"""Gives Lookahead the hook tables that PyTorch 2 expects of an optimizer."""

from collections import OrderedDict

from catalyst.contrib.optimizers import Lookahead

for event in ("step", "state_dict", "load_state_dict"):
    for moment in ("pre", "post"):
        setattr(Lookahead, f"_optimizer_{event}_{moment}_hooks", OrderedDict())
