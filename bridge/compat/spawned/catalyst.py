"""What `import catalyst` finds in a spawned process, which inherits `sys.path` but no hook."""

import importlib
import sys

from bridge import releases
from bridge.compat import hook

if __name__ == "catalyst":
    del sys.modules[__name__]
    hook.install(releases.installed() or releases.RELEASES[-1])
    importlib.import_module(__name__)
