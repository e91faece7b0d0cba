"""Only the user's word has a checkpoint unpickled."""

import os
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import bridge
from bridge.compat.v22 import utils
from bridge.errors import StorageError
from bridge.settings import run_settings
from tests.projects import write_project

TWO_RANKS = ["--trainer.accelerator", "cpu", "--trainer.devices", "2"]


@pytest.fixture(autouse=True)
def odd_file(folder):
    weights = nn.Linear(4, 3).state_dict()
    torch.save({"model_state_dict": weights, "share": Fraction(1, 3)}, "odd.pth")


def test_fit_refuses_then_loads_on_every_rank(command):
    words = ["fit", *write_project(), "--catalyst", "19.11.1", "--resume", "odd.pth"]
    refused = command(*words)
    assert refused.returncode == 1 and "Traceback" not in refused.stderr
    assert "odd.pth: holds a `fractions.Fraction`" in refused.stderr
    assert "--trust-checkpoints" in refused.stderr
    done = command(*words, "--trust-checkpoints", *TWO_RANKS, warm_child=True)
    assert done.returncode == 0 and "loaded checkpoint odd.pth" in done.stdout, done.stderr


def test_run_trusts_the_scripts_own_loads_too(command):
    Path("script.py").write_text(
        "import torch\nfrom catalyst import utils\n"
        "print(utils.load_checkpoint('odd.pth')['share'], torch.load('odd.pth')['share'])"
    )
    assert command("run", "--catalyst", "22", "script.py").returncode == 1
    done = command("run", "--catalyst", "22", "--trust-checkpoints", "script.py")
    assert done.stdout == "1/3 1/3\n", done.stderr


def test_migrate_takes_the_flag(command):
    words = [*write_project(), "--catalyst", "19.11.1"]
    migrate = ["migrate", *words, "--checkpoint", "odd.pth", "--out", "new"]
    assert "--trust-checkpoints" in command(*migrate).stderr
    done = command(*migrate, "--trust-checkpoints")
    assert done.returncode == 0 and list(Path("new").rglob("*.ckpt")), done.stderr


def test_verify_trusts_on_both_sides(command, tmp_path_factory):
    words = [*write_project(), "--catalyst", "19.11.1", "--resume", Path("odd.pth").resolve()]
    new, traces = (tmp_path_factory.mktemp(it) for it in ("new", "traces"))
    done = command("migrate", *words, "--out", new, "--trust-checkpoints")
    assert done.returncode == 0, done.stderr
    verify = ["verify", *words, "--against", new, "--traces", traces]
    refused = command(*verify)
    assert refused.returncode != 0 and "fractions.Fraction" in refused.stderr
    done = command(*verify, "--trust-checkpoints")
    assert done.returncode == 0, done.stdout + done.stderr


def test_trust_from_python_ends_with_the_call(monkeypatch):
    monkeypatch.setattr(run_settings, "release", run_settings.release)
    before = dict(os.environ)
    bridge.fit(*write_project(), catalyst="19.11.1", resume="odd.pth", trust_checkpoints=True)
    assert not [name for name in os.environ.keys() - before if "TRUST" in name or "WEIGHTS" in name]
    with pytest.raises(StorageError, match="Fraction"):
        utils.load_checkpoint("odd.pth")
    monkeypatch.setenv("BRIDGE_TRUST_CHECKPOINTS", "1")
    assert utils.load_checkpoint("odd.pth")["share"] == Fraction(1, 3)


def test_torchs_own_allowlist_counts_and_is_left_as_it_was():
    torch.save({"share": Fraction(1, 3), "scores": defaultdict(list, a=[1])}, "both.pth")
    with torch.serialization.safe_globals([Fraction, defaultdict, np.dtype]):
        before = set(torch.serialization.get_safe_globals())
        assert utils.load_checkpoint("both.pth") == {"share": Fraction(1, 3), "scores": {"a": [1]}}
        assert set(torch.serialization.get_safe_globals()) == before


def test_a_process_reads_back_its_own_file_but_not_one_put_in_its_place():
    utils.save_checkpoint({"share": Fraction(1, 2)}, "own.pth")
    assert utils.load_checkpoint("own.pth") == {"share": Fraction(1, 2)}
    os.replace("odd.pth", "own.pth")
    with pytest.raises(StorageError, match="Fraction"):
        utils.load_checkpoint("own.pth")
