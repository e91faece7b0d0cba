"""What `import catalyst` sets up in a process that no command of bridge runs.

That is any Python of an enabled environment, and a child of `bridge run`. It gets what `bridge run`
would give it, from this import to its exit.
"""

import atexit
import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import sysconfig
from pathlib import Path
from typing import Any

from bridge import releases
from bridge.cli.options import under_trainer_options
from bridge.cli.tracebacks import report
from bridge.compat import choosing
from bridge.compat.detection.code import files_of
from bridge.errors import BridgeError
from bridge.notices import printing_notices
from bridge.runtime import signals
from bridge.runtime.continuing.run import FLAG, Run, keeping_state
from bridge.runtime.coordination import random_state

_until_exit = contextlib.ExitStack()


def serve() -> None:
    """Put the served package in place of the module `catalyst`, which is being imported."""
    del sys.modules["catalyst"]
    inherited, script = os.environ.get(releases.SPAWN_VARIABLE), _script_files()
    if inherited == "":
        raise ModuleNotFoundError("No module named 'catalyst'", name="catalyst")
    _report_errors_as_the_commands_do()
    if inherited is None:
        release = choosing.install_enabled(script)
    else:
        release = choosing.install_inherited(inherited, script)
    atexit.register(_close)
    _until_exit.enter_context(printing_notices())
    random_state.enter_script()
    if script:
        if inherited is None and _waits_for_torchruns_ranks():
            _until_exit.enter_context(under_trainer_options([]))
        _keep_state(release)
    importlib.import_module("catalyst")


def _script_files() -> list[Path]:
    """The project's files that Python was started on. A worker, pytest or a kernel has none."""
    main = vars(sys.modules["__main__"])
    is_worker = multiprocessing.parent_process() is not None or main.get("__name__") != "__main__"
    if is_worker or hasattr(sys, "ps1"):
        return []
    if sys.argv[:1] == ["-m"]:  # Python is still importing the module's package
        module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        files = files_of(f"{module}.__main__", [Path()])
    else:
        files = [Path(main.get("__file__") or "")]
    installed = [sysconfig.get_path("scripts"), sysconfig.get_path("stdlib")]
    return [
        file
        for file in files
        if file.suffix == ".py" and file.is_file()
        if not {"site-packages", "dist-packages"} & {*file.parts}
        if not any(map(file.is_relative_to, installed))
    ]


def _waits_for_torchruns_ranks() -> bool:
    """They are joined at once, so that all of them draw the same split and the same weights."""
    distributed = sys.modules.get("torch.distributed")
    has_group = distributed is not None and distributed.is_initialized()
    return "TORCHELASTIC_RUN_ID" in os.environ and not has_group


def _keep_state(release: releases.Release) -> None:
    """As `bridge run` keeps it, which can then continue the script."""
    words, settings = sys.orig_argv[1:], {"--catalyst": release.name}
    run = _until_exit.enter_context(keeping_state(False, settings, is_config=False))
    _until_exit.enter_context(signals.hearing_signals(lambda: _advice(run)))
    _until_exit.callback(_announce_interrupt, run)
    run.begin(words, sys.argv[1:], ())


def _advice(run: Run) -> str:
    command = f"`python -m bridge run {FLAG}` in place of `python`"
    return f"To go on from the last finished epoch, repeat it with {command}" if run.logdir else ""


def _announce_interrupt(run: Run) -> None:
    if signals.received() == signal.SIGINT and os.environ.get("LOCAL_RANK", "0") == "0":
        print(f"bridge: interrupted. {_advice(run)}".strip(), file=sys.stderr)


def _close() -> None:
    if signals.received() != signal.SIGTERM:  # its handler calls this, and ends the process itself
        _until_exit.close()


def _report_errors_as_the_commands_do() -> None:
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        is_interactive = hasattr(sys, "ps1") or sys.flags.inspect
        if isinstance(error, BridgeError) and not is_interactive:
            sys.exit(report(error))
        earlier(kind, error, traceback)

    sys.excepthook = hook
