"""Whatever the two projects write, `verify` changes nothing that was there."""

import json
import os
from pathlib import Path

import pytest

from tests.verification.migrations import (
    MAIN,
    assert_same,
    first_difference,
    stage_config,
    write_legacy,
    write_migrated,
)

WRITES = """
import os, shutil
Path("made.txt").write_text("new")
with open("big.bin", "ab") as stream:
    stream.write(b"more")
assert os.path.getsize("big.bin") == 2**21 + 4
os.makedirs("../data/cache")
Path("../data/cache/rows.txt").write_text("new")
os.replace("../data/a.txt", "../data/b.txt")
shutil.rmtree("../data/stale")
Path("note.txt").write_text(Path("note.txt").read_text())
"""


def snapshot(root):
    return {it: it.is_file() and (it.read_bytes(), it.stat().st_mtime_ns) for it in root.rglob("*")}


def write(path, content=b"old"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def test_what_the_code_writes_stays_in_scratch(verify, folder):
    projects = write_legacy(WRITES), write_migrated(main=MAIN + WRITES)
    for path in ("big.bin", "../new/big.bin"):
        write(path, bytes(2**21))
    write("../data/a.txt")
    write("../data/stale/rows.txt")
    before = snapshot(folder.parent)

    assert_same(verify(*projects))

    assert snapshot(folder.parent) == before


@pytest.mark.parametrize("logs", ["logs", ".", "../runs/a", "{root}/runs/é b", "~/runs"])
def test_log_folders_are_left_alone(verify, folder, monkeypatch, logs):
    monkeypatch.setenv("HOME", str(folder.parent))
    logs = logs.format(root=folder.parent)
    arguments = {"dirpath": logs, "filename": "best", "monitor": "valid/loss"}
    saving = {"class_path": "ModelCheckpoint", "init_args": arguments}
    trainer = {"default_root_dir": logs, "callbacks": [saving]}
    legacy = write_legacy(overlay={"args": {"logdir": logs}})
    migrated = write_migrated({"config.yaml": stage_config(trainer=trainer)})
    for project in (folder, Path(migrated)):
        for name in ("checkpoints/best.pth", "best.ckpt"):
            write(project / os.path.expanduser(logs) / name, bytes(2**21))
    before = snapshot(folder.parent)

    assert_same(verify(legacy, migrated))

    assert snapshot(folder.parent) == before


@pytest.mark.parametrize(
    "words",
    [["--logdir", "{}"], ["--baselogdir={}", "--args/logdir=none:str"], ["--args/logdir={}:str"]],
    ids=str,
)
def test_a_log_folder_in_a_flag_is_redirected(verify, folder, words):
    projects, logs = (write_legacy(), write_migrated()), folder.parent / "runs"

    assert_same(verify(*projects, *(word.format(logs) for word in words)))

    assert not logs.exists()


def test_a_json_config_elsewhere_is_redirected(verify, folder):
    logs, config = folder.parent / "runs", folder.parent / "logs.json"
    config.write_text(json.dumps({"args": {"logdir": str(logs)}}, indent="\t"))

    assert_same(verify([*write_legacy(), str(config)], write_migrated()))

    assert not logs.exists()


@pytest.mark.parametrize(
    "words", [["--resume", "logs/checkpoints/best.pth"], ["--autoresume", "last"]], ids=str
)
def test_a_checkpoint_in_the_log_folder_is_resumed(verify, command, folder, words):
    legacy, migrated = write_legacy(), write_migrated()
    assert command("fit", *legacy, "--catalyst", "20.2.4", "--check").returncode == 0
    before = snapshot(folder.parent)

    done = verify(legacy, migrated, *words, release="20.2.4")

    assert "initial weights" in first_difference(done)[0]  # the migration starts afresh
    assert snapshot(folder.parent) == before


def test_data_in_the_log_folder_can_be_read(verify, folder):
    write(folder.parent / "runs/data/rows.txt")
    logs = {"logdir": str(folder.parent / "runs"), "data": str(folder.parent / "runs/data")}
    reading = """
def get_datasets(self, stage):
    assert Path(self._config["args"]["data"], "rows.txt").read_text() == "old"
    return datasets()
Experiment.get_datasets = get_datasets
"""

    assert_same(verify(write_legacy(reading, {"args": logs}), write_migrated()))


def test_a_tracking_server_of_the_config_is_not_reached(verify):
    reading = """
def get_datasets(self, stage):
    assert self._config["args"]["tracking_uri"].startswith("file:")
    return datasets()
Experiment.get_datasets = get_datasets
"""
    overlay = {"args": {"tracking_uri": "team://runs"}}

    assert_same(verify(write_legacy(reading, overlay), write_migrated()))
