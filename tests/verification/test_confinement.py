"""`check`, `migrate` and `verify` change no file, whatever the project's code does."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from bridge.verification.scratch import landlock
from tests.projects import write_project

LARGE = 2**20 + 1
FILES = "a.pth b.npy c.log d.bin e.bin f.bin g.bin h.bin i.bin j.pt tree/k.bin worker.bin"

# Each change is also read back, since the project must not notice where it runs.
CHANGES = """
import logging, os, shutil, numpy
from pathlib import Path

def change(folder):
    folder = Path(folder)
    torch.save(torch.ones(2), folder / "a.pth")
    assert torch.load(folder / "a.pth").tolist() == [1, 1]
    numpy.save(folder / "b.npy", [3])
    assert numpy.load(folder / "b.npy") == 3
    logging.FileHandler(folder / "c.log", mode="w").close()
    assert os.path.getsize(folder / "c.log") == 0
    with open(folder / "d.bin", "r+b") as stream:
        stream.write(b"new")
    assert (folder / "d.bin").read_bytes()[:4] == b"new\\0"
    os.remove(folder / "e.bin")
    os.rename(folder / "f.bin", folder / "moved.bin")
    (folder / "moved.bin").write_text("new")
    shutil.copy2(folder / "b.npy", folder / "g.bin")
    os.truncate(folder / "h.bin", 1)
    os.chmod(folder / "i.bin", 0o600)
    os.link(folder / "i.bin", folder / "twin.bin")
    (folder / "twin.bin").write_text("new")
    torch.jit.trace(torch.nn.Identity(), torch.ones(1)).save(str(folder / "j.pt"))
    shutil.rmtree(folder / "tree")
    (folder / "made/deep").mkdir(parents=True)
    assert {"moved.bin", "made"} == {"moved.bin", "made", "e.bin", "tree"} & {*os.listdir(folder)}

    class Rows(list):
        def __getitem__(self, index):
            (folder / "worker.bin").write_text("new")
            return torch.ones(1)

    assert len(list(torch.utils.data.DataLoader(Rows([0, 1]), num_workers=2))) == 2

for route in ROUTES:
    change(route)
"""
ROUTES = """
import os, pathlib
here = pathlib.Path(__file__).resolve().parent
ROUTES = ["near", "../far", here / "beside", "linked", os.path.realpath("resolved"), "~/home"]
ROUTES = [*map(os.path.expanduser, ROUTES), {absolute!r}]
"""


def snapshot(root):
    def state(path):
        status = path.lstat()
        return status.st_mode, status.st_mtime_ns, path.is_file() and hash(path.read_bytes())

    return {it: state(it) for it in root.rglob("*")}


def fill(folder):
    for name in FILES.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as stream:
            stream.truncate(LARGE)


@pytest.fixture
def on_disk(monkeypatch):
    """The kernel cannot guard `/dev/shm`, where the other tests' folders may be."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:
        Path(root, "old").mkdir()
        monkeypatch.chdir(Path(root, "old"))
        yield Path(root)


@pytest.fixture
def bridge(python, tmp_path):
    """Runs a command on the project in the working folder, with `tmp_path` for its results."""

    def run(name, *, has_landlock=True):
        main = tmp_path / "bridge_main.py"
        main.write_text(
            "from bridge.verification.scratch import landlock\n"
            + "landlock.is_available = lambda: False\n" * (not has_landlock)
            + "from bridge.cli import main\nexit(main())"
        )
        flags = {
            "check": [],
            "migrate": ["--out", tmp_path / "new"],
            "verify": ["--against", tmp_path / "new", "--traces", tmp_path / "traces"],
        }
        words = [name, "config.yml", "--catalyst", "20.12", *flags[name]]
        return python.run([sys.executable, main, *words], Path.cwd())

    return run


@pytest.mark.parametrize("has_landlock", [True, False])
def test_no_change_by_any_route_reaches_a_file(
    bridge, on_disk, tmp_path, monkeypatch, has_landlock
):
    monkeypatch.setenv("HOME", str(on_disk))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    write_project()
    assert bridge("migrate").returncode == 0
    write_project(ROUTES.format(absolute=str(on_disk / "absolute")) + CHANGES)
    for name in ("old/near", "far", "old/src/beside", "store", "store2", "home", "absolute"):
        fill(on_disk / name)
    Path("linked").symlink_to("../store")
    Path("resolved").symlink_to(on_disk / "store2")
    before = snapshot(on_disk)

    for name in ("check", "verify", "migrate"):
        if name == "migrate":
            shutil.rmtree(tmp_path / "new")
        done = bridge(name, has_landlock=has_landlock)

        assert done.returncode == 0, done.stdout + done.stderr
        assert snapshot(on_disk) == before


COMPILED = "import sqlite3; sqlite3.connect({!r}).execute('create table rows (x)')"
PROGRAM = "import subprocess; subprocess.run(['rm', {!r}], check=True)"
UNPATCHED = "import io; io.FileIO({!r}, 'w')"


@pytest.mark.parametrize(
    ("code", "has_landlock"),
    [(COMPILED, True), (PROGRAM, True), (COMPILED, False), (PROGRAM, False), (UNPATCHED, False)],
)
def test_a_change_that_cannot_be_redirected_is_refused(bridge, on_disk, code, has_landlock):
    if has_landlock and not landlock.is_available():
        pytest.skip("this kernel has no Landlock")
    write_project()
    assert bridge("migrate").returncode == 0
    (kept := on_disk / "kept.db").touch()
    write_project(code.format(str(kept)))
    before = snapshot(on_disk)

    done = bridge("verify", has_landlock=has_landlock)

    if code == COMPILED and not has_landlock:
        assert done.returncode == 2 and "`sqlite3` has compiled code" in done.stderr, done.stderr
    else:
        assert done.returncode == 1 and "the legacy project failed" in done.stderr
    assert snapshot(on_disk) == before


def test_without_landlock_a_compiled_library_needs_the_users_word(bridge, on_disk, monkeypatch):
    write_project("import tqdm, markupsafe")  # only the second has compiled code
    done = bridge("migrate", has_landlock=False)
    assert done.returncode == 2 and "`markupsafe` has compiled code" in done.stderr, done.stderr

    monkeypatch.setenv("BRIDGE_TRUST_COMPILED_CODE", "1")
    assert bridge("migrate", has_landlock=False).returncode == 0
