import subprocess
import sys
from pathlib import Path

import pytest

from tests.verification.migrations import MAIN, assert_same, write_legacy, write_migrated


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("config.yml", "--against is not given"),
        ("--against ../new", "no config is given"),
        ("config.yml --against", "--against has no value"),
        ("config.yml --against src", "`src` has no main.py"),
        ("config.yml --against nowhere", "`nowhere` is not a folder"),
        ("absent.yml --against ../new", "absent.yml"),
        ("config.yml --against ../new --fulll", "unknown flag `--fulll`"),
        ("config.yml --against ../new --traces note.txt", "not a folder"),
    ],
)
def test_a_wrong_call_exits_2(command, words, message):
    write_legacy(), write_migrated()

    done = command("verify", *words.split())

    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr


def test_a_config_mistake_exits_2_with_its_line_even_if_the_migration_crashes(verify):
    legacy = write_legacy(overlay={"model_params": {"model": "Deeep"}})

    done = verify(legacy, write_migrated(main="1 / 0"))

    assert done.returncode == 2
    assert "more.yml:2" in done.stderr and "did you mean `Deep`" in done.stderr


@pytest.mark.parametrize(
    ("side", "file"), [("legacy", "old/src/__init__.py"), ("migrated", "new/main.py")]
)
def test_a_crash_shows_its_traceback_with_the_real_path(verify, folder, side, file):
    legacy = write_legacy("1 / 0" if side == "legacy" else "")

    done = verify(legacy, write_migrated(main="1 / 0" if side == "migrated" else MAIN))

    assert done.returncode == 1
    assert f"the {side} project failed" in done.stderr and "ZeroDivisionError" in done.stderr
    assert f'File "{folder.parent / file}"' in done.stderr


def test_the_migration_cannot_import_from_the_legacy_folder(verify):
    Path("helper.py").touch()

    done = verify(write_legacy(), write_migrated(main=f"import helper\n{MAIN}"))

    assert done.returncode == 1
    assert "No module named 'helper'" in done.stderr


def test_traces_replace_only_earlier_ones(verify):
    projects = write_legacy(), write_migrated()
    Path("curves/legacy").mkdir(parents=True)
    Path("curves/legacy/events.out.tfevents.1.mine").touch()

    for _ in range(2):
        assert_same(verify(*projects, "--traces=curves"))

    assert sorted(it.suffix for it in Path("curves").glob("*/*")) == [".mine", ".verify", ".verify"]


def without(module, *words):
    code = f"import sys; sys.modules[{module!r}] = None; from bridge.cli import main; exit(main())"
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)


def test_a_missing_jsonargparse_names_the_extra(folder):
    done = without("jsonargparse", "verify", *write_legacy(), "--against", write_migrated())

    assert done.returncode == 2
    assert "the extra `migrate`" in done.stderr


def test_help_needs_no_torch():
    done = without("torch", "verify", "--help")

    assert done.returncode == 0
    assert "--against DIR" in done.stdout and "--logdir" in done.stdout
