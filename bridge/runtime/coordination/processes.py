"""Starts and stops the other ranks on this node. Each repeats this process's command.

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
from dataclasses import dataclass, field

from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import distributed as dist

from bridge.base import ranks
from bridge.errors import UnsupportedError
from bridge.runtime.coordination import random_state, sync_points
from bridge.runtime.termination import on_termination
from bridge.settings import FIRST_FOLDER

_SECONDS_TO_REPORT = 3
_SECONDS_OF_GRACE = 20  # torchrun, SLURM and Kubernetes wait 30 before they kill
_TERMINATED = 128 + signal.SIGTERM
_LAUNCHER, _OURS = "BRIDGE_LAUNCHER", "BRIDGE_STARTED_RANKS"
_SLURM_NAMES = {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS", "LOCAL_RANK": "SLURM_LOCALID"}


@dataclass
class _ProcessState:
    """The ranks that this process has started, and whether it is ending them."""

    children: list[subprocess.Popen[bytes]] = field(default_factory=list)
    stopping: threading.Event = field(default_factory=threading.Event)
    terminated: threading.Event = field(default_factory=threading.Event)
    """Set once SIGTERM has arrived."""

    has_trained_alone: bool = False
    """A runner has run in one process, so it is too late to start ranks."""


_process = _ProcessState()


class _PersistentEnvironment(LightningEnvironment):
    """Reads the ranks from torchrun's environment variables, which stay set until exit."""

    def node_rank(self) -> int:
        return int(os.environ["RANK"]) // int(os.environ["LOCAL_WORLD_SIZE"])

    def teardown(self) -> None:
        """Do nothing. The inherited method deletes `WORLD_SIZE`, which the next stage needs."""


def cluster_environment() -> ClusterEnvironment | None:
    """Return the environment for Lightning, or None under torchrun or srun, which it detects."""
    by_launcher = TorchElasticEnvironment.detect() or (_is_slurm_step() and not are_ours())
    return None if by_launcher else _PersistentEnvironment()


def are_ours() -> bool:
    """Whether this process runs alone, or among ranks that bridge started."""
    return ranks.launched_world_size() == 1 or _OURS in os.environ


def _is_slurm_step() -> bool:
    return int(os.environ.get("SLURM_NTASKS", 1)) > 1 and "SLURM_PROCID" in os.environ


def note_training_alone() -> None:
    _process.has_trained_alone = True


def can_start() -> bool:
    return not (hasattr(sys, "ps1") or "ipykernel" in sys.modules or sys.argv[0] in ("", "-"))


def start(per_node: int, nodes: int) -> None:
    """Start the other ranks, unless a launcher has, and connect to them."""
    if per_node * nodes == 1 or sync_points.is_connected():
        return
    if _is_slurm_step() and "RANK" not in os.environ:
        os.environ.update({name: os.environ[variable] for name, variable in _SLURM_NAMES.items()})
        os.environ.setdefault("MASTER_ADDR", SLURMEnvironment().main_address)
        os.environ.setdefault("MASTER_PORT", str(SLURMEnvironment().main_port))
    if launcher := os.environ.pop(_LAUNCHER, None):
        on_termination(lambda: _forward_termination(int(launcher)), stop)
        if os.name == "posix":  # elsewhere `python` may be a stub that starts the real one
            threading.Thread(target=_end_with_launcher, args=[int(launcher)], daemon=True).start()
    if ranks.launched_world_size() == 1:
        if "LOCAL_RANK" in os.environ:  # Lightning has started them, and will connect them
            return
        _start_children(per_node, nodes)
    os.environ.setdefault("LOCAL_WORLD_SIZE", str(per_node))
    os.environ.setdefault("LOCAL_RANK", str(int(os.environ["RANK"]) % per_node))
    sync_points.connect(*next(dist.rendezvous("env://")))
    os.environ[ranks.STARTED_AT] = sync_points.exchange("starts", ranks.stamp_for_ranks())[0]


def join_launched() -> None:
    """Connect to the ranks of a launcher such as torchrun, before the script runs."""
    if not are_ours():
        total = ranks.launched_world_size()
        per_node = int(os.environ.get("LOCAL_WORLD_SIZE", total))
        start(per_node, total // per_node)


def _start_children(per_node: int, nodes: int) -> None:
    if _process.has_trained_alone:
        raise UnsupportedError(
            "ranks repeat the script from its start, but a runner has already run in one process",
            fix=f"start them with the script: python -m bridge run --trainer.devices {per_node}",
        )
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
    os.environ[_OURS] = "1"
    if nodes == 1:
        os.environ[ranks.STARTED_AT] = ranks.stamp_for_ranks()
    first = int(os.environ.get("NODE_RANK", 0)) * per_node
    on_termination(_end_after_grace, stop)
    for local in reversed(range(per_node)):
        os.environ.update(RANK=str(first + local), LOCAL_RANK=str(local))
        if local:
            command = [sys.executable, *sys.orig_argv[1:]]
            environment = os.environ | random_state.environment_for_ranks()
            environment[_LAUNCHER] = str(os.getpid())
            _process.children.append(subprocess.Popen(command, cwd=FIRST_FOLDER, env=environment))
    threading.Thread(target=_end_on_failure, daemon=True).start()
    atexit.register(_wait_for_children)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stop() -> None:
    """End the other ranks, which would otherwise wait for this one."""
    _process.stopping.set()
    sync_points.end()
    deadline = time.monotonic() + _SECONDS_TO_REPORT  # their error may be the real cause
    while time.monotonic() < deadline and any(child.poll() is None for child in _process.children):
        time.sleep(0.05)
    _kill_children()


def can_start_again() -> bool:
    """Whether all ranks were started by this process or by its parent."""
    on_this_node = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return os.name == "posix" and are_ours() and ranks.launched_world_size() == on_this_node


def end_children() -> None:
    _process.stopping.set()
    _kill_children()
    for child in _process.children:
        child.wait()


def _kill_children() -> None:
    for child in _process.children:
        child.kill()


def _end_after_grace() -> None:
    """Let the ranks stop at the end of a batch, then kill them: one in a collective cannot stop."""
    _process.terminated.set()
    for child in _process.children:
        child.terminate()
    time.sleep(_SECONDS_OF_GRACE)
    _exit(_TERMINATED, f"the run had not stopped {_SECONDS_OF_GRACE} s after SIGTERM")


def _forward_termination(launcher: int) -> None:
    """Forward SIGTERM to the launcher, or other ranks would get an error that scripts may catch."""
    if os.getppid() == launcher:
        os.kill(launcher, signal.SIGTERM)
    _end_after_grace()


def _end_with_launcher(launcher: int) -> None:
    """Exit once the launcher is gone, since SIGKILL leaves it no time to stop the other ranks."""
    while os.getppid() == launcher:
        time.sleep(0.5)
    _exit(1, "the first rank has ended")


def _child_failure_status() -> int | None:
    return next(filter(None, (child.poll() for child in _process.children)), None)


def _waits_for_ended_child() -> bool:
    is_waiting = sync_points.is_waiting() or not sync_points.is_connected()
    return is_waiting and any(child.poll() is not None for child in _process.children)


def _end_on_failure() -> None:
    while not _process.stopping.wait(0.5):
        if _child_failure_status() or _waits_for_ended_child():
            # Wait for the main thread, which may notice and report a better cause.
            has_noticed = _process.stopping.wait(_SECONDS_TO_REPORT)
            if not has_noticed and (_child_failure_status() or _waits_for_ended_child()):
                _exit_for_child()


def _exit_for_child() -> None:
    status = _child_failure_status() or 1
    own = _TERMINATED if _process.terminated.is_set() else status if status > 0 else 128 - status
    ending = f"with status {status}" if _child_failure_status() else "while this one waits for it"
    _exit(own, f"another rank ended {ending}")


def _exit(status: int, reason: str) -> None:
    _kill_children()
    try:
        print(f"bridge: error: {reason}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:  # the reader of the output may be gone
        os._exit(status)


def _wait_for_children() -> None:
    sync_points.end()
    if _process.stopping.is_set() or hasattr(sys, "last_value"):  # an exception was left unhandled
        return stop()
    if dist.is_initialized():
        dist.destroy_process_group()  # fails a rank that still waits for this one
    for child in _process.children:
        child.wait()
    if _child_failure_status():
        _exit_for_child()
