"""What `import catalyst` finds in a child process, which inherits the path but no hook."""

import importlib.util
import os
import sys

if __name__ == "catalyst":
    if importlib.util.find_spec("bridge") is not None:
        from bridge.cli.startup import serve

        serve()
    else:  # the Python of another environment, which may have the real one
        sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
        del sys.modules[__name__]
        importlib.import_module(__name__)
