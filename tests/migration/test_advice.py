"""A user who does what `MIGRATION.md` says, round after round, ends on a project that verifies."""

import os
import re
from pathlib import Path

import pytest

from tests.migration.test_differences import write as write_config
from tests.migration.test_own_code import edit


@pytest.fixture
def follow(command):
    """Makes the change of each advice once it is given, and returns the folder that is free.

    A change is some words of the advice, a file, its old text and its new one.
    """

    def run(words, changes):
        waiting = list(changes)
        for number in range(len(changes) + 1):
            done = command("migrate", "--out", out := f"round{number}", *words)
            assert done.returncode == 0, done.stderr
            if "free of bridge" in done.stdout:
                break
            notes = Path(out, "MIGRATION.md").read_text()
            advice = "\n".join(re.findall(r"^\| .* \| (.*) \|$", notes, re.MULTILINE))
            given = [change for change in waiting if change[0] in advice]
            assert given, notes
            for change in given:
                edit(*change[1:])
                waiting.remove(change)
        assert "free of bridge" in done.stdout and not waiting, (done.stdout, waiting)
        return out

    return run


@pytest.fixture
def verifies(command):
    def run(name, out, *words, status=0):
        done = command("verify", name, "--against", out, "--traces", f"{out}-traces", *words)
        assert done.returncode == status, done.stdout + done.stderr

    return run


OPENING = """\
import copy
import functools
import os
import sys

import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, TensorDataset

torch.manual_seed(0)
x = torch.randn(16, 4)
rows = TensorDataset(x, x[:, :3].argmax(1))
loaders = {"train": DataLoader(rows, 8, shuffle=True), "valid": DataLoader(rows, 8)}
loss = nn.CrossEntropyLoss()


def fresh(kind=torch.optim.SGD):
    model = nn.Linear(4, 3)
    return model, kind(model.parameters(), lr=0.3)


model, optimizer = fresh()
"""
TRAIN = "dl.SupervisedRunner().train(model, loss, optimizer, loaders"


def write_script(code, changes):
    Path("train.py").write_text(OPENING + code.replace("TRAIN", TRAIN))
    Path("requirements.txt").write_text("catalyst==20.12\n")
    return [
        (said, "train.py", *(text.replace("TRAIN", TRAIN) for text in texts))
        for said, *texts in changes
    ]


CALLS = """\
import bridge, lightning
module = bridge.wrap(dl.SupervisedRunner(), model=model, criterion=loss, optimizer=optimizer)
lightning.Trainer(max_epochs=1).fit(module, loaders["train"])

start = dl.SupervisedRunner().train
start(model, loss, optimizer, loaders)

if rows: TRAIN)

dl.SupervisedRunner().train(*[model, loss, optimizer, loaders])

print(dl.Experiment.__name__)
"""
KINDS = """\
for options in ({}, {"verbose": 0}, {"timeit": 0}, {"overfit": 0}, {"resume": None}):
    TRAIN, **options)
"""
TWO_CALLS = KINDS.replace(', {"resume": None}', "") + "TRAIN, resume=None)\n"
CHANGED_CALLS = [
    ("Give each kind of training a call", KINDS, TWO_CALLS),
    ("Hand the parts to `runner.train(...)`", CALLS.partition("\n\n")[0], "TRAIN)"),
    ("Call it by name", CALLS.split("\n\n")[1], "TRAIN)"),
    ("Give the call a line of its own", "if rows: ", "if rows:\n    "),
    ("Write its arguments out", "*[model, loss, optimizer, loaders]", TRAIN.rpartition("(")[2]),
    ("Take it out of the old project", "print(dl.Experiment.__name__)", ""),
]


def test_advice_on_how_a_script_calls_its_runner(follow, verifies):
    changes = write_script(CALLS + KINDS, CHANGED_CALLS)
    verifies("train.py", follow(["train.py", "--unchecked"], changes))


PARTS = """\
class Stream(IterableDataset):
    def __iter__(self):
        return (rows[index] for index in range(16))


class Plain(torch.optim.SGD):
    def step(self):
        return super().step()


class Reporting(dl.SupervisedRunner):
    def train(self, *args, **kwargs):
        print("starting")
        super().train(*args, **kwargs)


class Bare(dl.Runner):
    def _handle_batch(self, batch):
        self.batch_metrics["loss"] = value = loss(self.model(batch[0]), batch[1])
        if self.is_train_loader:
            value.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()


usual, loaders = loaders, {"train": DataLoader(Stream(), 8), "valid": loaders["valid"]}
TRAIN)
loaders = {**usual, "train": DataLoader(rows, 8, sampler=DistributedSampler(rows, 1, 0))}
TRAIN)
loaders = usual
datasets = {"batch_size": 8, "num_workers": 0, "train": rows, "valid": rows}
dl.SupervisedRunner().train(model, loss, optimizer, datasets=datasets)
Reporting().train(model, loss, optimizer, loaders)
Bare().train(model, None, optimizer, loaders, fp16=True)
TRAIN, monitoring_params={"token": os.environ["TRACKER_TOKEN"]})

made = [functools.partial(dl.AccuracyCallback)(num_classes=3)]
TRAIN, callbacks=list(made))

sys.path.append("site-packages")
TRAIN, callbacks=[__import__("toolbelt").accuracy()])

group = object()
TRAIN, monitoring_params={"group": group})

stop = dl.EarlyStoppingCallback(2)
for fold in range(2):
    TRAIN, callbacks=[stop], num_epochs=2)

TRAIN, "first", [dl.OptimizerCallback(accumulation_steps=3)])
# After accumulating
TRAIN, "second", [dl.CheckpointCallback(load_on_stage_end="best_full")])
# After rewinding
TRAIN, "second", [dl.CheckpointCallback(load_on_stage_start="best")])

model, optimizer = fresh(Plain)
TRAIN)
"""
COPYING = "model = copy.deepcopy(model)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.3)"
LOADING = 'model.load_state_dict(torch.load("second/checkpoints/best.pth")["model_state_dict"])'
CHANGED_PARTS = [
    ("a `__len__`", "    def __iter__", "    def __len__(self): return 16\n    def __iter__"),
    ("Use `shuffle`", "sampler=DistributedSampler(rows, 1, 0)", "shuffle=True"),
    ("Make the loaders yourself", "datasets=datasets", "loaders"),
    ("outside the runner", "Reporting().train(", 'print("starting")\ndl.SupervisedRunner().train('),
    ("Migrate without `fp16`", ", fp16=True", ""),
    ("Call the class by name", "functools.partial(dl.AccuracyCallback)", "dl.AccuracyCallback"),
    ("in your own code", '__import__("toolbelt").accuracy()', "dl.AccuracyCallback(num_classes=3)"),
    ("a new one for each training", "[stop]", "[dl.EarlyStoppingCallback(2)]"),
    ("Train a copy of the model", "# After accumulating", COPYING),
    ("Make a new optimizer", "# After rewinding", COPYING.partition("\n")[2]),
    (
        "Load the weights into the model",
        PARTS.split("rewinding\n")[1].partition("\n")[0],
        f"{LOADING}\nTRAIN)",
    ),
    (
        "the parameter `closure=None`",
        "step(self):\n        return super().step()",
        "step(self, closure=None):\n        return super().step(closure)",
    ),
]


@pytest.mark.skipif(not os.getenv("ALL_CASES"), reason="slow; `make migrations` runs it")
def test_advice_on_a_scripts_parts(follow, verifies, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "hunter2-hunter2")
    Path("site-packages").mkdir()
    library = "from catalyst import dl\naccuracy = lambda: dl.AccuracyCallback(num_classes=3)"
    Path("site-packages/toolbelt.py").write_text(library)
    changes = write_script(PARTS, CHANGED_PARTS)
    verifies("train.py", follow(["train.py", "--unchecked"], changes))
    written = (file for file in Path().glob("round*/**/*") if file.is_file())
    assert not any(b"hunter2" in file.read_bytes() for file in written)


def test_advice_on_failed_checks_and_a_version_that_fails(command, python, verifies):
    reading = 'print(open("logs/log.txt").read())\n'
    write_script(
        f'TRAIN, "logs", num_epochs=2, minimize_metric="max" not in sys.argv)\n{reading}', []
    )
    command("migrate", "train.py", "--out", "hosted")
    assert "`migrate --unchecked` writes it" in Path("hosted/MIGRATION.md").read_text()
    command("migrate", "train.py", "--out", "new", "--unchecked")
    assert "again with those arguments" in Path("new/MIGRATION.md").read_text()
    done = python.run(["python", "train.py", "max"], Path("new").resolve())
    assert "migrated for other settings" in done.stderr
    command("migrate", "train.py", "--out", "again", "--unchecked", "--", "max")
    edit("again/train.py", reading, "print(trainer.callback_metrics)\n")
    verifies("train.py", "again", "--", "max")


# Configs

OWN_PARTS = """
def make_loss():
    class Hidden(torch.nn.CrossEntropyLoss):
        pass

    return Hidden


REGISTRY.add(Hidden=make_loss())


@REGISTRY.add
class Noisy(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.metric)
        self.noise = torch.rand(3)

    def on_epoch_end(self, runner):
        print(self.noise)

    def on_stage_start(self, runner):
        assert open("place.txt").read() == "here"
        torch.ones(1, requires_grad=True).backward()
"""
TOP_LEVEL = "class Hidden(torch.nn.CrossEntropyLoss):\n    pass\n\n\nREGISTRY.add(Hidden)"
HALF = "engine: {_target_: AMPEngine}\n"
MAX_STEPS = "trainer: {max_steps: 8}\n"


def test_advice_on_a_configs_parts(follow, verifies):
    noisy = {"noisy": {"_target_": "Noisy"}}
    words = write_config(noisy, OWN_PARTS, criterion={"_target_": "Hidden"})
    original = Path("config.yml").read_text() + MAX_STEPS
    Path("config.yml").write_text(original + HALF)
    Path("place.txt").write_text("elsewhere")
    code = "src/__init__.py"
    out = follow(
        words,
        [
            ("Leave it out, and set it afterwards", "config.yml", MAX_STEPS, ""),
            ("at the top level of a module", code, "REGISTRY.add(Hidden=make_loss())", TOP_LEVEL),
            ("where the old project starts", "place.txt", "elsewhere", "here"),
            ("Migrate without `fp16`", "config.yml", HALF, ""),
            ("a generator of its own", code, "rand(3)", "rand(3, generator=torch.Generator())"),
        ],
    )
    Path("config.yml").write_text(original)
    verifies(words[0], out, *words[1:], status=1)
    edit(f"{out}/config.yaml", "trainer:\n", "trainer:\n  max_steps: 8\n")
    verifies(words[0], out, *words[1:])


def test_a_config_whose_data_was_missing_is_migrated_again_with_it(migrate, verifies):
    words = write_config()
    edit("src/__init__.py", "Points(43)", 'Points(int(open("rows.txt").read()))')
    migrate(words, out="without")
    assert "Migrate again with the data" in Path("without/MIGRATION.md").read_text()
    Path("rows.txt").write_text("43")
    migrate(words)
    verifies(words[0], "new", *words[1:])
