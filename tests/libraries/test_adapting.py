"""What a project's code finds in the libraries that have moved, once a release is installed."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.projects import CONFIG

PICTURES = """\
import albumentations as A, numpy as np, torch

class Pictures(torch.utils.data.Dataset):
    def __init__(self, **how):
        either = A.OneOf([A.GaussNoise(), A.RandomBrightnessContrast()], p=1)
        self.augment = A.Compose([A.RandomGamma(p=1), either], **how)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        image = self.augment(image=np.full((2, 2, 1), 0.5, "float32"))["image"]
        return torch.tensor(image).flatten(), np.int(index % 3)
"""
SOURCE = f"""{PICTURES}
import collections, os
from collections import Iterable, OrderedDict
from catalyst.dl import ConfigExperiment, SupervisedRunner as Runner, registry

EARLY = Pictures()

@registry.Model
class Net(torch.nn.Linear):
    def __init__(self):
        assert issubclass(OrderedDict, collections.Mapping) and issubclass(list, Iterable)
        super().__init__(np.int(4), 3)

class Experiment(ConfigExperiment):
    def get_datasets(self, stage):
        return {{"train": EARLY, "valid": Pictures()}}
"""
SCRIPT = f"""{PICTURES}
import os
from catalyst import dl, utils

class Stop(dl.Callback):
    def on_epoch_start(self, runner):
        if runner.epoch == int(os.environ.get("STOP", 0)):
            raise RuntimeError("stopped")

loader = torch.utils.data.DataLoader(Pictures(), 2)
utils.set_global_seed(1)
model = torch.nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
dl.SupervisedRunner().train(
    model=model,
    criterion=torch.nn.CrossEntropyLoss(),
    optimizer=optimizer,
    scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5, verbose=True),
    loaders={{"train": loader, "valid": loader}},
    callbacks=[Stop(0)],
    num_epochs=3,
    logdir="logs",
)
torch.save(model.weight.detach(), "weight.pt")
"""


@pytest.fixture
def run(python, folder):
    def run(code):
        Path("pictures.py").write_text(PICTURES)
        Path("a.py").write_text(code)
        done = python.run([sys.executable, "a.py"], folder)
        assert done.returncode == 0, done.stderr

    return run


def test_names_are_restored_as_their_library_is_imported_and_in_a_spawned_worker(folder):
    Path("work.py").write_text(
        "import numpy as np\nfrom collections import Mapping\n"
        "def work():\n    assert np.int is int and np.NINF == -np.inf and np.float_ is np.float64"
    )
    code = """
import bridge, multiprocessing, sys
bridge.install("20.12")
assert not {"numpy", "torch", "albumentations"} & set(sys.modules)
from work import work
work()
worker = multiprocessing.get_context("spawn").Process(target=work)
worker.start(), worker.join()
sys.exit(worker.exitcode)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_schedulers_take_verbose_wherever_it_stood(run):
    run("""
import bridge, torch
from torch.optim import lr_scheduler as schedulers
bridge.install("20.12")
new = lambda: torch.optim.SGD([torch.ones(1)], lr=1)
assert schedulers.StepLR(new(), 3, 0.5, -1, True).gamma == 0.5
assert schedulers.CosineAnnealingLR(new(), 3, verbose=True).T_max == 3
for arguments in [(True, 0.25), (0.25,), (0.25, "rel", 0, 0, 1e-8, True)]:
    assert schedulers.ReduceLROnPlateau(new(), "max", 0.5, 2, *arguments).threshold == 0.25

class Own(schedulers._LRScheduler):
    def __init__(self, optimizer):
        super().__init__(optimizer, -1, False)
    def get_lr(self):
        return [0.5 + self.verbose]

assert Own(new()).get_last_lr() == [0.5] and "verbose" not in Own(new()).state_dict()
""")


def test_augmentations_follow_the_seed_unless_they_have_their_own(run):
    run("""
import random, warnings
import albumentations as A, bridge, numpy as np, torch
from pictures import Pictures

def draw(data, seed, workers=0):
    random.seed(seed), torch.manual_seed(seed)
    loader = torch.utils.data.DataLoader(data, num_workers=workers)
    return [tuple(image[0].tolist()) for epoch in range(2) for image, _ in loader]

early, own = Pictures(), Pictures(seed=5)
stock = [own.augment(image=np.full((2, 2, 1), 0.5, "float32"))["image"] for _ in range(8)]
bridge.install("20.12")
for workers in (0, 2):
    first = draw(early, 1, workers)
    assert first == draw(Pictures(), 1, workers) != draw(early, 2, workers)
    assert len(set(first)) == 8
assert draw(Pictures(seed=5), 1) == [tuple(it.flatten().tolist()) for it in stock]
for given in (early, own):
    given.augment.set_random_state(np.random.default_rng(0), random.Random(0))
assert draw(early, 1) == draw(own, 2)

# No transform passes an argument on to its base that would be refused.
warnings.simplefilter("ignore")
for kind in [it for it in vars(A).values() if isinstance(it, type)]:
    try:
        issubclass(kind, A.BasicTransform) and kind()
    except (ValueError, TypeError) as error:
        assert "would drop" not in str(error), error
assert A.HorizontalFlip(always_apply=False).p == 0.5
""")


def test_a_continued_run_augments_as_an_unbroken_one(command, folder, monkeypatch):
    Path("train.py").write_text(SCRIPT)
    words = ["run", "--catalyst", "20.12"]
    assert command(*words, "train.py").returncode == 0
    unbroken = torch.load("weight.pt")
    Path("logs").rename("unbroken")
    monkeypatch.setenv("STOP", "3")
    assert "stopped" in command(*words, "--continue", "train.py").stderr
    monkeypatch.setenv("STOP", "1")
    done = command(*words, "--continue", "train.py")
    assert done.returncode == 0, done.stderr
    assert torch.load("weight.pt").equal(unbroken)


@pytest.mark.parametrize("entry", ["c.yml", "train.py"])
def test_a_migrated_project_needs_no_bridge_for_them(command, python, folder, entry):
    Path("src").mkdir()
    Path("src/__init__.py").write_text(SOURCE)
    Path("c.yml").write_text(CONFIG)
    Path("train.py").write_text(SCRIPT.replace("    callbacks=[Stop(0)],\n", ""))
    Path("requirements.txt").write_text("catalyst==20.12")
    done = command("migrate", entry, "--out", "new")
    assert done.returncode == 0, done.stderr
    assert "bridge" not in Path("new/requirements.txt").read_text()
    done = command("verify", entry, "--against", "new")
    assert done.returncode == 0, done.stdout + done.stderr
    script = "main.py" if entry == "c.yml" else entry
    weights = []
    for _ in range(2):
        done = python.run([sys.executable, script], folder / "new")
        assert done.returncode == 0, done.stderr
        last = max(Path("new").rglob("last*.ckpt"), key=lambda it: it.stat().st_mtime)
        weights.append(next(iter(torch.load(last, weights_only=False)["state_dict"].values())))
    assert weights[0].equal(weights[1])


def test_a_prefix_names_the_library_that_is_missing(run):
    run("""
import sys, bridge, pytest
sys.modules["albumentations"] = None
for release, registry in [("20.12", "TRANSFORMS"), ("21.12", "REGISTRY")]:
    bridge.install(release)
    import catalyst.registry
    with pytest.raises(LookupError, match="pip install albumentations"):
        getattr(catalyst.registry, registry).get("A.Normalize")
""")
