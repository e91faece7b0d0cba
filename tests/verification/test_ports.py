"""Two projects beside ports that end on the very weights of real Catalyst, and their mutants."""

import shutil
from pathlib import Path

import pytest

from tests.verification.migrations import assert_same, compared, first_difference

PORTS = Path(__file__).with_name("ports")
FINETUNE = "stages/2_finetune.yaml"
LONGER = "--", "--epochs", "14", "--lr", "0.1"


@pytest.fixture
def verify_port(command, folder):
    def run(project, *words, file=None, old="", new=""):
        shutil.copytree(PORTS / project / "before", folder, dirs_exist_ok=True)
        shutil.copytree(PORTS / project / "after", "../new")
        if file is not None:
            text = Path("../new", file).read_text()
            assert old in text
            Path("../new", file).write_text(text.replace(old, new))
        entry = {"A": "config.yml", "B": "train.py"}[project]
        return command("verify", entry, "--against", "../new", "--traces", "../traces", *words)

    return run


def test_the_port_of_two_stages_passes(verify_port):
    assert_same(verify_port("A"))


@pytest.mark.parametrize(
    ("file", "old", "new", "name"),
    [
        (FINETUNE, "encoder_lr: 0.005", "encoder_lr: 0.006", "learning rate of `encoder.0.weight`"),
        ("src/module.py", "(1 - lam) * shuffled", "shuffled", "loss"),
        (FINETUNE, "patience: 4", "patience: 5", "the last epoch"),
        (FINETUNE, "macro_f1, mode: max, en", "loss, mode: min, en", "the kept checkpoints"),
        (FINETUNE, "trainer:", "trainer:\n  gradient_clip_val: 50", "after clipping"),
    ],
    ids=["rate", "loss", "stop", "checkpoint", "clipping"],
)
def test_its_mutants_fail_by_name(verify_port, file, old, new, name):
    where, *_ = first_difference(verify_port("A", file=file, old=old, new=new))

    assert where.startswith("stage 2 finetune") and where.endswith(name)


@pytest.mark.parametrize("arguments", [(), LONGER], ids=["default", "longer"])
def test_the_port_of_three_folds_passes(verify_port, folder, arguments):
    done = verify_port("B", *arguments)

    assert_same(done)
    counts = compared(done)
    assert [counts[fold, "loss"] for fold in "123"] == [3 * 4] * 3
    assert counts["3", "kept checkpoints"] == 2 * (14 if arguments else 6)
    assert counts["afterwards", "saved files"] == 3 * 6 + 1
    assert sorted(path.name for path in folder.iterdir()) == ["requirements.txt", "train.py"]


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("lr=self.hparams.lr", "lr=self.hparams.lr * 1.1", "learning rate of `encoder.0.weight`"),
        ("F.mse_loss", "F.l1_loss", "loss"),
        ("Epoch(43)]", 'Epoch(43), L.pytorch.callbacks.EarlyStopping("valid/loss")]', "last epoch"),
        ('"valid/loss", mode="min"', '"valid/accuracy", mode="max"', "script predicts with"),
        (', ckpt_path="best"', "", "weights that the script predicts with"),
        ("clip_val=0.5", "clip_val=0.6", "gradient norm"),
        ("default=3", "default=4", "the number of trainings"),
        ("logits.softmax(1)", "logits.sigmoid()", "the numbers in logs/oof.npy"),
    ],
    ids=["rate", "loss", "stop", "checkpoint", "last weights", "clipping", "folds", "predictions"],
)
def test_its_mutants_fail_by_name_too(verify_port, old, new, name):
    where, *_ = first_difference(verify_port("B", file="train.py", old=old, new=new))

    assert where.endswith(name)
