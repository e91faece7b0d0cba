"""What users' objects hold: it is restored or named, and never harms a run."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

SCRIPT = """
import collections, copy, dataclasses, datetime, functools, io, itertools, os, queue, random
import shutil, subprocess, sys, threading, time, weakref
import numpy as np, torch
from catalyst import dl, metrics

torch.manual_seed(0)
model = torch.nn.Linear(16, 1)


class Points(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return torch.arange(16.0).cos() * index, torch.ones(1)


@dataclasses.dataclass(slots=True)
class Rate:
    value: float = 1.0


class Record(collections.OrderedDict):
    pass


class Own(dl.Callback):
    def __init__(self):
        super().__init__(500)
{start}

    def on_batch_end(self, runner):
        if os.environ.get("STOP") and runner.epoch_step == 3:
            os.kill(os.getpid(), 9)

    def on_epoch_end(self, runner):
        epoch = runner.epoch_step
{epoch}


def train():
    dl.SupervisedRunner().train(
        model=model,
        criterion=torch.nn.MSELoss(),
        optimizer=torch.optim.SGD(model.parameters(), 0.01),
        loaders={{"train": torch.utils.data.DataLoader(data, 2, num_workers={workers})}},
        callbacks=[self],
        num_epochs=4,
        logdir="logs",
    )


data = Points()
self = Own()
train()
print("result:", repr({result}), model.weight.tolist())
"""
RUN = ("run", "--catalyst", "22.04")
STATE = Path("logs/continue/stage-0001.ckpt")


def write(start="", epoch="", result="None", workers=0):
    start, epoch = (textwrap.indent(it, " " * 8) for it in (start, epoch))
    script = SCRIPT.format(start=start, epoch=epoch, result=result, workers=workers)
    Path("script.py").write_text(script)


def result_of(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.partition("result:")[2]


def killed_and_continued(bridge):
    assert bridge(*RUN, "script.py", stop="yes").returncode == -signal.SIGKILL
    assert torch.load(STATE, weights_only=True)
    done = bridge(*RUN, "--continue", "script.py")
    assert "continues after epoch 2" in done.stdout, done.stderr
    return done


KEPT = {
    "slots": ("self.rate = Rate()", "self.rate.value *= 0.9", "self.rate"),
    "a metric made later": (
        "",
        "if epoch == 1: self.counts = metrics.ConfusionMatrixMetric(num_classes=2)\n"
        "self.counts.update(torch.tensor([epoch % 2]), torch.tensor([1]))",
        "self.counts.compute()",
    ),
    "an iterator of a list": (
        "self.rates = iter([4, 3, 2, 1])",
        "self.last = next(self.rates)",
        "self.last",
    ),
    "a view of the weights": (
        "",
        "if epoch == 1: self.best = model.state_dict()",
        "self.best['weight'].tolist()",
    ),
    "a view that was parted": (
        "self.first = model.weight.data",
        "model.weight.data = model.weight.data * 0.9",
        "self.first.tolist()",
    ),
    "a large array of labels": (
        "data.labels = np.zeros(500_000)",
        "data.labels[7] += 1",
        "data.labels.sum()",
    ),
    "an array of names": (
        "data.names = np.array(list('abcdefg'))",
        "data.names[:] = np.roll(data.names, 1)",
        "data.names",
    ),
    "rare values": (
        "",
        "if epoch == 1: self.all = b'', b'\\xff', 1j, np.datetime64(1, 'ns'), torch.tensor(0.1)",
        "(self.all, self.all[-1].item())",
    ),
    "a dead proxy": ("self.gone = weakref.proxy(Points())", "", "None"),
    "memory under two types": (
        "self.values = torch.zeros(64)\nself.bits = self.values.view(torch.int32)",
        "self.values += 1",
        "self.bits.sum()",
    ),
    "a global number": ("global total; total = 0", "global total; total += epoch", "total"),
    "a global that training makes": ("", "global first\nif epoch == 1: first = epoch", "first"),
    "a global model": (
        "global average; average = copy.deepcopy(model)",
        "average.bias.data.lerp_(model.bias.data, 0.5)",
        "average.bias.item()",
    ),
    "a global generator": (
        "global dice; dice = random.Random()\ndice.seed(1)",
        "self.last = dice.random()",
        "self.last",
    ),
    "a global of another module": (
        "open('shared.py', 'w').write('seen = []')",
        "import shared; shared.seen.append(epoch)",
        "__import__('shared').seen",
    ),
    "a closure": (
        "n = 0\ndef tick():\n    nonlocal n\n    n += 1\n    return n\nself.tick = tick",
        "self.tick()",
        "self.tick()",
    ),
    "a default argument": (
        "self.note = lambda it, seen=[]: seen.append(it) or seen",
        "self.note(epoch)",
        "self.note(0)",
    ),
    "a function's attribute": ("", "train.calls = getattr(train, 'calls', 0) + 1", "train.calls"),
    "a class attribute": ("Own.total = 0", "type(self).total += epoch", "Own.total"),
    "a number on a library's module": ("sys.steps = 0", "sys.steps += epoch", "sys.steps"),
    "import hooks, whose state is the process's": (
        "sys.meta_path = [*sys.meta_path, Record(calls=itertools.count())]\n"
        "sys.meta_path[-1].find_spec = lambda *_: None",
        "next(sys.meta_path[-1]['calls'])",
        "None",
    ),
    "a list on a library's module": ("np.seen = []", "np.seen.append(epoch)", "np.seen"),
    "a number on a library's class": (
        "",
        "from torch import nn; layer = nn.Linear\nlayer.count = getattr(layer, 'count', 0) + epoch",
        "torch.nn.Linear.count",
    ),
    "a number on the class of a library's object": (
        "",
        "setattr(type(model), 'count', getattr(model, 'count', 0) + epoch)",
        "model.count",
    ),
    "a switch of torch": (
        "",
        "if epoch == 1: torch.backends.mkldnn.enabled = False",
        "torch.backends.mkldnn.enabled",
    ),
    "a class's list": ("Points.seen = []", "data.seen.append(epoch)", "Points.seen"),
    "a partial function": (
        "self.note = functools.partial(list.append, [])",
        "self.note(epoch)",
        "self.note.args",
    ),
    "a deleted attribute": (
        "self.early = 1",
        "if epoch == 1: del self.early",
        "hasattr(self, 'early')",
    ),
    "a library's estimator": (
        "from sklearn.preprocessing import StandardScaler\nself.scaler = StandardScaler()",
        "self.scaler.partial_fit([[epoch]])",
        "self.scaler.mean_",
    ),
    "a subclass of dict": (
        "",
        "if epoch == 1: self.seen = Record(a=[1]); self.seen.note = 2",
        "(type(self.seen), self.seen, self.seen.note)",
    ),
    "variables of a thread and a context": (
        "self.local, self.var = threading.local(), __import__('contextvars').ContextVar('n')",
        "self.local.n = getattr(self.local, 'n', 0) + 1; self.var.set(self.var.get(0) + 1)",
        "(self.local.n, self.var.get())",
    ),
    "what a cached function returns": (
        "self.seen = functools.cache(lambda: [])\nself.seen()",
        "self.seen().append(epoch)",
        "self.seen()",
    ),
    "a queue": ("self.waiting = queue.Queue()", "self.waiting.put(epoch)", "self.waiting.queue"),
    "buffers": (
        "self.text, self.bits = io.StringIO(), bytearray()",
        "self.text.write(str(epoch)), self.bits.append(epoch)",
        "(self.text.getvalue(), self.bits)",
    ),
    "tables": (
        "import pandas\ndata.held, self.all = pandas.DataFrame({'label': [0, 0]}), []",
        "data.held.loc[1, 'label'] += 1\nself.all.append(data.held.copy())",
        "[it.to_dict() for it in (data.held, *self.all)]",
    ),
    "one row of many": (
        "data.rows = [{'label': 0} for _ in range(1000)]",
        "data.rows[777]['label'] += 1",
        "data.rows[777]",
    ),
    "one number of a very large array": (
        "self.all = np.zeros(2**23 + 1)",
        "self.all[7] += 1",
        "self.all[7]",
    ),
    "a file that is being read": (
        "self.source = open(__file__, 'rb')",
        "self.last = self.source.read(9)",
        "self.last",
    ),
    "clocks and a progress bar": (
        "self.started, self.day = time.time(), datetime.datetime.now()",
        "self.day, self.bar = datetime.datetime.now(), __import__('tqdm').tqdm(disable=True)",
        "None",
    ),
    "tensors without plain memory": (
        "self.all = torch.zeros(4, device='meta'), torch.eye(3).to_sparse_csr()",
        "",
        "None",
    ),
}


@pytest.mark.parametrize("name", KEPT)
def test_a_run_goes_on_exactly_with(name, bridge):
    write(*KEPT[name])
    expected = result_of(bridge(*RUN, "script.py"))
    shutil.rmtree("logs")
    done = killed_and_continued(bridge)
    assert result_of(done) == expected


NAMED = {
    "a cache in a dict": ("data.held = {}", "data.held |= {n: np.ones(2**19) for n in range(8)}"),
    "a cache of bytes": ("data.held = []", "data.held += [os.urandom(2**22) for _ in range(8)]"),
    "a cache in a tensor": ("data.held = torch.zeros(2**23)", "data.held[epoch] = 1"),
    "a cache in an array": ("data.held = np.zeros(2**22)", "data.held += 1"),
    "a cycle": ("data.held = itertools.cycle([1, 2])", "next(data.held)"),
    "a counter": ("data.held = itertools.count()", "next(data.held)"),
    "a loader's iterator": (
        "data.held = iter(torch.utils.data.DataLoader(range(9)))",
        "next(data.held)",
    ),
    "cached draws": ("data.held = functools.cache(lambda _: random.random())", "data.held(epoch)"),
    "a function made in training": ("", "data.held = lambda: epoch"),
}


@pytest.mark.parametrize("name", NAMED)
def test_what_is_left_out_of_the_state_is_refused_by_name(name, bridge):
    write(*NAMED[name])
    assert bridge(*RUN, "script.py", stop="yes").returncode == -signal.SIGKILL
    done = bridge(*RUN, "--continue", "script.py")
    assert done.returncode == 2 and "cannot be restored:\n  Points.held" in done.stderr
    assert STATE.stat().st_size < 2**20


def test_state_in_the_environment_is_refused_by_name(bridge):
    write(epoch="os.environ['PHASE'] = str(epoch)")
    bridge(*RUN, "script.py", stop="yes")
    assert (
        "cannot be restored:\n  os.environ[PHASE]" in bridge(*RUN, "--continue", "script.py").stderr
    )


def test_state_on_a_library_that_training_imports_is_refused_by_name(bridge):
    write(epoch="import tabnanny; tabnanny.phase = epoch")
    bridge(*RUN, "script.py", stop="yes")
    assert "cannot be restored:\n  tabnanny.phase" in bridge(*RUN, "--continue", "script.py").stderr


def test_a_state_that_torch_does_not_save_leaves_the_run_alone(bridge):
    write(
        "model.register_buffer('values', torch.zeros(64), persistent=False)\n"
        "model.register_buffer('bits', model.values.view(torch.int32), persistent=False)"
    )
    done = bridge(*RUN, "script.py")
    assert result_of(done) and "cannot be kept for --continue" in done.stderr
    done = bridge(*RUN, "--continue", "script.py")
    assert done.returncode == 2 and "the whole state" in done.stderr


SECOND_RUN = """
if epoch == 2 and "SECOND" not in os.environ and {is_due}:
    argv = [sys.executable, "-m", "bridge", "run", "--catalyst", "22.04", "script.py"]
    subprocess.run(argv, env=os.environ | {{"SECOND": "1"}})
"""


@pytest.mark.parametrize(
    ("epoch", "result"),
    [
        (f"shutil.copytree('logs', f'copy{{epoch}}'){SECOND_RUN.format(is_due=True)}", "None"),
        (SECOND_RUN.format(is_due="hasattr(self, 'again')"), "again()"),
    ],
    ids=["backs it up", "empties it between trainings"],
)
def test_the_folder_stays_locked_when_the_script(epoch, result, bridge):
    again = "def again():\n    shutil.rmtree('logs')\n    self.again = True\n    train()"
    write(f"global again\n{again}", epoch, result)
    done = bridge(*RUN, "script.py", warm_child=True)
    assert result_of(done) and "another run is writing to this folder" in done.stderr


def test_workers_that_outlive_a_killed_run_hold_no_lock(bridge):
    write(workers=2)
    expected = result_of(bridge(*RUN, "script.py"))
    argv = [sys.executable, "-m", "bridge", *RUN, "script.py"]
    killed = subprocess.Popen(argv, env=os.environ | {"STOP": "yes"}, start_new_session=True)
    try:
        assert killed.wait() == -signal.SIGKILL
        os.killpg(killed.pid, signal.SIGSTOP)  # or else they would end within seconds
        assert result_of(bridge(*RUN, "--continue", "script.py")) == expected
    finally:
        os.killpg(killed.pid, signal.SIGKILL)


CHILDREN = """
import multiprocessing, time
def has_lock(pid):
    names = os.listdir(f"/proc/{pid}/fd")
    return any(os.path.realpath(f"/proc/{pid}/fd/{it}").endswith("continue/lock") for it in names)
started = multiprocessing.Event()
forked = multiprocessing.Process(target=lambda: started.set() or time.sleep(9), daemon=True)
forked.start()
started.wait()
spawned = subprocess.Popen(["sleep", "9"], close_fds=False)
held = [has_lock(it) for it in (os.getpid(), forked.pid, spawned.pid)]
forked.kill(), spawned.kill()
assert held == [True, False, False], held
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_child_process_has_the_lock_open(bridge):
    write(epoch=CHILDREN)
    assert result_of(bridge(*RUN, "script.py"))
