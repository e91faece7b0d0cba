"""The new project links only to what it reads, and training it leaves the old one as it was."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.projects import write_project

LARGE = bytes(2**20 + 1)

CODE = """
import os, numpy
from pathlib import Path
from catalyst import dl

@registry.Callback
class Export(dl.Callback):
    def __init__(self, table, history):
        super().__init__(order=200)
        self.table, self.history, self.epochs = table, history, 0
        assert Path(history).read_bytes() and os.listdir("pool")

    def on_epoch_end(self, runner):
        self.epochs += 1
        Path(self.table).write_text("new")
        Path("predictions", f"{self.epochs}.txt").write_text("new")
        if self.epochs == 12:  # later than `migrate` looks
            Path("reports/late.txt").write_text("new")
            torch.save({}, "late.pth")
            with open(self.history, "a") as history:
                history.write("new")
            mined = os.path.join("pool", f"{self.epochs}.npy")
            numpy.save(mined, numpy.fromfile("rows.bin")[:1])

    def on_stage_end(self, runner):
        torch.save(runner.model.state_dict(), "weights/final.pth")
        torch.save(runner.model.state_dict(), "ROOT/absolute.pth")

datasets = Experiment.get_datasets
def get_datasets(self, stage):
    assert len(os.listdir("images")) == 2 and len(Path("rows.bin").read_bytes()) > 2**20
    assert len(Path("data/rows.bin").read_bytes()) > 2**20
    with open("data/split.csv", "a") as split:
        split.write("new")
    return datasets(self, stage)
Experiment.get_datasets = get_datasets
"""
FILES = """
images/1.png images/2.png rows.bin data/rows.bin data/split.csv weights/final.pth absolute.pth
predictions/1.txt reports/late.txt late.pth tables/scores.csv history.csv pool/first.bin
"""


@pytest.fixture
def old(folder, monkeypatch):
    (folder / "old").mkdir()
    monkeypatch.chdir(folder / "old")
    for name in FILES.split():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(LARGE[: 1 if name.endswith(".txt") else None])
    return Path.cwd()


def files_in(folder):
    return {it: it.is_file() and it.read_bytes() for it in folder.rglob("*")}


def links_in(folder):
    return {it.relative_to(folder).as_posix() for it in folder.rglob("*") if it.is_symlink()}


@pytest.fixture
def migrate_old(python, old):
    def run(code, *words):
        export = {"callback": "Export", "table": str(old / "tables/scores.csv")}
        export["history"] = "history.csv"
        stages = {"state_params": {"num_epochs": 12}, "callbacks_params": {"export": export}}
        configs = write_project(code.replace("ROOT", str(old)), {"stages": stages})
        words = "migrate", *configs, "--catalyst", "20.12", *words, "--out", "../new"
        done = python.run(["python", "-m", "bridge", *words], old)
        assert done.returncode == 0, done.stderr
        return done

    return run


def test_training_the_new_project_writes_nothing_into_the_old_one(migrate_old, main, old, folder):
    migrate_old(CODE)
    before = files_in(old)

    done = main()

    assert done.returncode == 0, done.stderr
    assert files_in(old) == before
    assert links_in(folder / "new") == {"images", "rows.bin", "data/rows.bin", "pool/first.bin"}
    assert (folder / "new/reports/late.txt").read_text() == "new"
    assert (folder / "new/data/split.csv").read_bytes().endswith(b"new")


@pytest.mark.parametrize("path", ["~/old/late.pth", "../old/late.pth"])
def test_a_write_that_would_still_reach_the_old_project_is_refused(path, python, old, monkeypatch):
    monkeypatch.setenv("HOME", str(old.parent))
    code = f"import os\ndef export(model): torch.save(model, os.path.expanduser({path!r}))"
    words = "migrate", *write_project(code), "--out", "../new"

    done = python.run(["python", "-m", "bridge", *words], old)

    assert done.returncode == 2 and f"writes to `{path}`" in done.stderr, done.stderr
    assert "as `late.pth`" in done.stderr and not (old.parent / "new").exists()


def test_a_dataset_that_takes_a_cache_is_not_copied(migrate_old, folder):
    for number in range(3, 300):
        Path(f"images/{number}.png").touch()
    caching = 'Path("images/cache.txt").write_text("new")\n    assert os.listdir("images")'

    migrate_old(CODE.replace('assert len(os.listdir("images")) == 2', caching))

    assert not (folder / "new/images").is_symlink()
    assert len(links_in(folder / "new/images")) == 299


def test_what_a_failed_run_did_not_read_is_linked_as_advised(migrate_old, python, old, folder):
    shutil.move("images", folder / "images")

    done = migrate_old(CODE)

    assert links_in(folder / "new") == set()
    assert "rows.bin" in done.stderr
    missing = re.findall(r"`(.*)` \| Missing", (folder / "new/MIGRATION.md").read_text())
    assert "rows.bin" in missing

    shutil.move(folder / "images", "images")
    for name in ("images", *missing):
        is_only_read = name in ("images", "rows.bin", "data/rows.bin", "pool/first.bin")
        (os.symlink if is_only_read else shutil.copy)(old / name, folder / "new" / name)
    configs = sorted(map(str, Path().glob("*.yml")))
    words = "verify", *configs, "--catalyst", "20.12", "--against", "../new", "--traces", "../t"
    done = python.run(["python", "-m", "bridge", *words], old)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_credential_of_the_command_line_is_written(migrate_old, folder, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "hunter0")
    secrets = ["--api_token=hunter1:str", "--args/db=pg://me:hunter2@db/runs:str"]
    secrets += ["--args/wandb_key=hunter3:str", "--args/webhook=hunter4:str"]
    secrets += ["--args/cache=redis://:hunter5@cache:str"]

    reading = CODE.replace(
        "    return datasets(", '    assert self._config["args"]\n    return datasets('
    )

    done = migrate_old(reading, *secrets, "--args/pad_token=[PAD]:str")

    new = folder / "new"
    assert not [it for it, content in files_in(new).items() if b"hunter" in (content or b"")]
    assert "hunter" not in done.stdout and "[PAD]" in (new / "lit/old_settings.yaml").read_text()
    notes = (new / "MIGRATION.md").read_text()
    assert "`api_token`, `cache`, `db`, `wandb_key`, `webhook`" in notes and "[PAD]" not in notes
