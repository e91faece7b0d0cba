"""A child process that can write only in a temporary folder."""

import gc
import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from bridge.errors import BridgeError
from bridge.verification.scratch import landlock
from bridge.verification.scratch.mirror import Mirror
from bridge.verification.scratch.native_code import refuse_native_code
from bridge.verification.scratch.redirection import Redirection

_Result = TypeVar("_Result")

_SYSTEM_FOLDERS = ("/dev", "/proc")
"""CUDA writes in both, and loader workers share memory through `/dev/shm`."""

_CACHES = {"XDG_CACHE_HOME": "~/.cache", "TRITON_HOME": "~", "TORCH_HOME": "", "HF_HOME": ""}


class FailedRunError(BridgeError):
    exit_status = 1


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It is deleted after SIGTERM too."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="bridge-") as folder:
            yield Path(folder).resolve()
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def started(run: Callable[[], None]) -> Iterator[BaseProcess]:
    """A fork need not import torch again. It is safe here, as this process has computed nothing."""
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=run)
    gc.freeze()  # or the child copies all of torch as it collects garbage
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def call_confined(function: Callable[[Redirection], _Result]) -> _Result:
    """Call it in a child that starts in the real working folder. Its errors are raised here."""
    with scratch_folder() as scratch:
        answer = scratch / "answer"
        with started(partial(_answer, function, answer)) as process:
            process.join()
        if not answer.exists():
            raise FailedRunError(f"the project ended its process with status {process.exitcode}")
        result = pickle.loads(answer.read_bytes())
    if isinstance(result, BridgeError):
        raise result
    return result


def _answer(function: Callable[[Redirection], Any], answer: Path) -> None:
    mirror = Mirror(answer.with_name("root"))
    mirror.copy_small_files(Path.cwd())
    try:
        result = function(confine(mirror, answer.parent))
    except BridgeError as error:
        result = BridgeError(str(error).replace(str(mirror.root), ""))
        result.exit_status = error.exit_status
    answer.write_bytes(pickle.dumps(result))


def confine(mirror: Mirror, scratch: Path) -> Redirection:
    """Confine this process for good. It must not have started a thread."""
    temporary = tempfile.gettempdir()
    tempfile.tempdir = str(scratch)
    multiprocessing.util.get_temp_dir()  # made now, since a socket's path must be short
    folders = {name: os.environ.get(name) or default for name, default in _CACHES.items()}
    for name, folder in (folders | {"TMPDIR": temporary}).items():
        if folder:  # compiled code writes in these
            mirror.materialize(placed := mirror.place(Path(os.path.expanduser(folder)).absolute()))
            os.environ[name] = str(placed)
    tempfile.tempdir = os.environ["TMPDIR"]
    os.environ.update(
        PYTHONDONTWRITEBYTECODE="1",
        GIT_OPTIONAL_LOCKS="0",
        # These runs are not experiments, and do not belong on a team's server.
        WANDB_MODE="disabled",
        COMET_START_ONLINE="0",
        MLFLOW_TRACKING_URI=(scratch / "mlruns").as_uri(),
        MLFLOW_ALLOW_FILE_STORE="true",
    )
    sys.dont_write_bytecode = True
    if landlock.is_available():
        landlock.allow_writes_only_in([scratch, *_SYSTEM_FOLDERS])
    else:
        refuse_native_code()
    redirection = Redirection(mirror, scratch)
    redirection.install()
    return redirection
