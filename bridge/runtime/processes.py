"""Starting the other ranks on this node, and ending them. Each repeats this process's command.

Lightning's launcher would repeat `sys.argv`, which under `bridge run` is the user's bare script.
"""

import atexit
import os
import signal
import socket
import subprocess
import sys
import threading
import time

from torch import distributed as dist

from bridge.errors import UnsupportedError
from bridge.runtime.options import FIRST_FOLDER
from bridge.runtime.termination import on_termination
from bridge.utils import ranks

_SECONDS_TO_REPORT = 3
_SECONDS_OF_GRACE = 20  # torchrun, SLURM and Kubernetes wait 30 before they kill
_TERMINATED = 128 + signal.SIGTERM
_LAUNCHER = "BRIDGE_LAUNCHER"
_SLURM_NAMES = {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS", "LOCAL_RANK": "SLURM_LOCALID"}
_children: list[subprocess.Popen[bytes]] = []
_giving_up, _terminated = threading.Event(), threading.Event()


def are_ours() -> bool:
    """Whether this process runs alone, or among ranks that bridge started."""
    return ranks.launched_world_size() == 1 or ranks.STARTED_AT in os.environ


def can_start() -> bool:
    return not (hasattr(sys, "ps1") or "ipykernel" in sys.modules or sys.argv[0] in ("", "-"))


def start(per_node: int, nodes: int) -> None:
    """Become local rank 0, unless a launcher has placed this process already."""
    by_slurm = int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_PROCID" in os.environ
    if by_slurm and per_node * nodes > 1 and "RANK" not in os.environ:
        os.environ.update({name: os.environ[it] for name, it in _SLURM_NAMES.items()})
        os.environ["LOCAL_WORLD_SIZE"] = str(per_node)
    if ranks.launched_world_size() > 1:
        os.environ.setdefault("LOCAL_RANK", str(int(os.environ["RANK"]) % per_node))
    if launcher := os.environ.pop(_LAUNCHER, None):
        on_termination(_end_after_grace, _kill_children)
        if os.name == "posix":  # elsewhere `python` may be a stub that starts the real one
            threading.Thread(target=_end_with_launcher, args=[int(launcher)], daemon=True).start()
    if per_node * nodes == 1 or "LOCAL_RANK" in os.environ:
        return
    if not can_start():
        raise UnsupportedError(
            "an interactive session cannot be run again for each process",
            fix='use a script, or bridge.wrap with Trainer(strategy="ddp_notebook")',
        )
    if nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys():
        raise UnsupportedError(
            "this node does not know the others",
            fix="start it by torchrun or srun, or set MASTER_ADDR, MASTER_PORT and NODE_RANK",
        )
    os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    os.environ.setdefault("MASTER_PORT", str(_free_port()))
    os.environ.update(WORLD_SIZE=str(per_node * nodes), LOCAL_WORLD_SIZE=str(per_node))
    if nodes == 1:
        os.environ[ranks.STARTED_AT] = ranks.stamp_for_ranks()
    first = int(os.environ.get("NODE_RANK", 0)) * per_node
    on_termination(_end_after_grace, _kill_children)
    for local in reversed(range(per_node)):
        os.environ.update(RANK=str(first + local), LOCAL_RANK=str(local))
        if local:
            command = [sys.executable, *sys.orig_argv[1:]]
            environment = os.environ | {_LAUNCHER: str(os.getpid())}
            _children.append(subprocess.Popen(command, cwd=FIRST_FOLDER, env=environment))
    threading.Thread(target=_end_on_failure, daemon=True).start()
    atexit.register(_wait_for_children)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stop() -> None:
    """End the other ranks, which would otherwise wait for this one."""
    _giving_up.set()
    deadline = time.monotonic() + _SECONDS_TO_REPORT  # theirs may be the error that counts
    while time.monotonic() < deadline and any(child.poll() is None for child in _children):
        time.sleep(0.05)
    _kill_children()


def _kill_children() -> None:
    for child in _children:
        child.kill()


def _end_after_grace() -> None:
    """The ranks may stop by themselves, at the end of a batch. One in a collective cannot."""
    _terminated.set()
    for child in _children:
        child.terminate()
    time.sleep(_SECONDS_OF_GRACE)
    _exit(_TERMINATED, f"the run had not stopped {_SECONDS_OF_GRACE} s after SIGTERM")


def _end_with_launcher(launcher: int) -> None:
    """SIGKILL leaves the launcher no time to end the other ranks."""
    while os.getppid() == launcher:
        time.sleep(0.5)
    _exit(1, "the first rank has ended")


def _failure() -> int | None:
    return next(filter(None, (child.poll() for child in _children)), None)


def _end_on_failure() -> None:
    while not _failure():
        if _giving_up.wait(0.5):
            return
    if not _giving_up.wait(_SECONDS_TO_REPORT):  # a broken connection usually ends this rank too
        _exit_for_child()


def _exit_for_child() -> None:
    status = _failure() or 1
    own = _TERMINATED if _terminated.is_set() else status if status > 0 else 128 - status
    _exit(own, f"another rank ended with status {status}")


def _exit(status: int, reason: str) -> None:
    _kill_children()
    try:
        print(f"bridge: error: {reason}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:  # whoever read the output may be gone
        os._exit(status)


def _wait_for_children() -> None:
    if _giving_up.is_set() or hasattr(sys, "last_value"):  # an exception was left unhandled
        return stop()
    if dist.is_initialized():
        dist.destroy_process_group()  # fails a rank that still waits for this one
    for child in _children:
        child.wait()
    if _failure():
        _exit_for_child()
