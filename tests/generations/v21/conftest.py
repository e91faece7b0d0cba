import sys

import pytest

from bridge import releases


@pytest.fixture(autouse=True)
def release(folder):
    """Selects a release for `bridge.compat.v21`, 21.12 unless called, and undoes any install."""
    before, finders = releases.installed(), list(sys.meta_path)
    releases.select(releases.find("21.12"))
    yield lambda name: releases.select(releases.find(name))
    releases.select(before)
    ours = [it for it in sys.meta_path if getattr(it, "root", "catalyst") != "catalyst"]
    sys.meta_path[:] = [*(it for it in ours if it not in finders), *finders]
    for name in [name for name in sys.modules if name.partition(".")[0] == "catalyst"]:
        del sys.modules[name]
