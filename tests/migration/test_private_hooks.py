"""A project that replaces a built-in callback's private method stays hosted, where it is called."""

from pathlib import Path

import pytest

from tests.projects import write_project

OVERRIDDEN = """
    def _calc_lr_log(self):
        return 0.125
"""
ASSIGNED = """
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self._calc_lr = lambda: 0.125
"""


@pytest.mark.parametrize("body", [OVERRIDDEN, ASSIGNED], ids=["overridden", "assigned"])
def test_a_sweeps_own_formula_is_not_dropped(migrate, body):
    source = "from catalyst.dl.callbacks import LRFinder\n@registry.Callback\nclass Own(LRFinder):"
    own = {"callback": "Own", "final_lr": 1, "num_steps": 100}
    configs = write_project(source + body, {"stages": {"callbacks_params": {"own": own}}})
    migrate(configs)
    written = "".join(path.read_text() for path in Path("new").rglob("*.yaml"))
    assert "HostedModule" in written and "Own" in written
