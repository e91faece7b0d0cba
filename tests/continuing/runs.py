"""Projects that can be stopped at any point, and all that a run leaves behind."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from tests.migration import projects

RELEASES = ["19.11.1", "20.12", "21.12", "22.04"]

STOPPER = '''
"""STOP=kind:N:SIGNAL sends a signal at the Nth sample read, or before the Nth file operation.

The kind `state` stops when an epoch's checkpoints are written and its state is not.
"""

import os
import signal
import sys
import tempfile
import threading

KIND, DUE, SIGNAL = os.environ.get("STOP", "::").split(":")
# These count in this process alone, and `--continue` leaves the project's own files as they are.
TALLIES = {kind: tempfile.TemporaryFile() for kind in ("sample", "file", "state")}


def stop():
    os.kill(os.getpid(), signal.Signals[SIGNAL])


def count(kind):
    TALLIES[kind].write(b".")
    counts = {name: tally.tell() for name, tally in TALLIES.items()}
    if kind == KIND and counts[kind] == int(DUE):
        stop()
    if KIND == "ms" and counts == {"sample": 0, "file": 1, "state": 0}:
        timer = threading.Timer(int(DUE) / 1000, stop)
        timer.daemon = True
        timer.start()


def on_event(event, arguments):
    touches = event in ("open", "os.rename", "os.remove", "os.link", "os.truncate", "os.rmdir")
    if touches and "logs/" in str(arguments[0]) and "/configs/" not in str(arguments[0]):
        count("file")
    if event == "os.rename" and str(arguments[1]).endswith(".ckpt"):
        count("state")


sys.addaudithook(on_event)
'''


def write(release, change=None):
    """The project of the migration tests: stages, accumulation, schedulers and an early stop."""
    words = projects.write(release, change)
    Path("src/stopper.py").write_text(STOPPER)
    parts = Path("src/parts.py")
    text = parts.read_text().replace("import nn\n", "import nn\n\nfrom . import stopper\n")
    parts.write_text(
        text.replace("        jitter = ", '        stopper.count("sample")\n        jitter = ')
    )
    return words


def bridge(python, *words, stop=None, folder=None, warm_child=False, cold=False):
    env = os.environ | ({"STOP": stop} if stop else {})
    argv = [sys.executable, "-m", "bridge", *words]
    if cold:
        return subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    return python.run(argv, folder or Path.cwd(), env, warm_child)


def outcome(logdir):
    """Checkpoints, tables and curves by name, without what a clock has measured."""
    found = {}
    for path in sorted(Path(logdir).rglob("*")):
        name = path.relative_to(logdir)
        if (
            path.is_dir()
            or name.parts[0] in ("continue", "configs", "earlier")
            or "code" in name.parts[0]
        ):
            continue
        if path.suffix == ".pth":
            found[str(name)] = comparable(torch.load(path, weights_only=True))
        elif path.name.startswith("events."):
            found.setdefault(str(name.parent), []).extend(_points(path))
        elif path.suffix == ".json":
            found[str(name)] = comparable(json.loads(path.read_text()))
        elif path.suffix == ".txt":
            lines = (it for it in path.read_text().splitlines() if not it.startswith("["))
            found[str(name)] = [[it for it in line.split() if "_timer" not in it] for line in lines]
        elif not path.name.endswith(".partial"):
            found[str(name)] = path.read_text()
    return found


def _points(path):
    events = EventFileLoader(str(path)).Load()
    points = (
        (it.tag, event.step, str(it.tensor)) for event in events for it in event.summary.value
    )
    return [it for it in points if "_timer" not in it[0]]


def comparable(value):
    if isinstance(value, torch.Tensor):
        return str(value.dtype), repr(value.tolist())
    if isinstance(value, dict):
        timeless = (key for key in value if "_timer" not in str(key) and key != "run_key")
        return {key: comparable(value[key]) for key in timeless}
    return [comparable(it) for it in value] if isinstance(value, list | tuple) else repr(value)


def assert_same(got, expected):
    differing = [name for name in {**got, **expected} if got.get(name) != expected.get(name)]
    assert not differing, f"these differ: {differing}"
