import json
import shlex
import shutil
from pathlib import Path

import pytest

from bridge import releases
from bridge.compat.detection import detect_config, detect_scripts
from bridge.config.config import Config
from bridge.errors import BridgeError
from bridge.settings import run_settings
from tests.projects import write_project

CASES = Path(__file__).parents[1] / "parity" / "cases"
PLAIN = "from catalyst.dl import SupervisedRunner\nrunner = SupervisedRunner()\n"


@pytest.fixture(autouse=True)
def project_root(folder, monkeypatch):
    monkeypatch.setattr(run_settings, "release", None)
    (folder / ".git").mkdir()


def detect(script=PLAIN, files=None):
    for name, text in {"train.py": script, **(files or {})}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    return detect_scripts([Path("train.py")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "catalyst-codestyle==21.4\n# catalyst==19.8\nCatalyst[cv] == 20.6"),
        ("requirements/base.txt", "catalyst==20.06 ; python_version > '3'"),
        ("requirements.txt", "git+https://example.org/catalyst-team/catalyst.git@v20.06#egg=x"),
        ("pyproject.toml", '[project]\ndependencies = ["torch", "catalyst>=20.6,<20.7"]'),
        ("pyproject.toml", '[tool.poetry.dependencies]\ncatalyst = "~20.6"'),
        ("pyproject.toml", 'catalyst = { extras = ["cv"], version = "20.6" }'),
        ("setup.py", "setup(install_requires=['catalyst==20.6'])"),
        ("setup.sh", "pip install https://example.org/catalyst/archive/v20.06.zip"),
        ("setup.cfg", "[options]\ninstall_requires =\n    catalyst==20.6"),
        ("environment.yml", "dependencies:\r\n  - catalyst=20.6=py_0\r\n"),
        ("environment.yaml", "dependencies:\n  - pip:\n    - catalyst==20.6"),
        ("poetry.lock", 'catalyst = ">=19"\n[[package]]\nname = "catalyst"\nversion = "20.6"'),
        ("Pipfile", '[packages]\ncatalyst = "==20.6"'),
        ("Pipfile.lock", '{"catalyst": {"hashes": ["a"],\n"version": "==20.6"}}'),
        ("conda-lock.yml", "package:\n- name: catalyst\n  version: '20.6'"),
    ],
)
def test_a_pin_names_the_release(name, text):
    found = detect(files={name: text})
    assert (found.release.name, found.rivals) == ("20.06", [])
    assert found.reason.startswith(f"{name}:")


def test_the_plain_requirements_beat_their_neighbours():
    files = {"dev-requirements.txt": "catalyst==19.11.1", "requirements.txt": "catalyst==20.6"}
    assert detect(files=files).release.name == "20.06"


def test_names_from_a_star_import_tell_the_release():
    assert detect("from catalyst.dl import *\nDiceCallback()\n").release.generation < 21


def test_a_pin_beats_the_code():
    found = detect(
        "from catalyst.dl import BackwardCallback", {"requirements.txt": "catalyst==19.8"}
    )
    assert str(found) == "running as Catalyst 19.08: requirements.txt:1 pins catalyst ==19.8"


def test_the_code_narrows_a_range():
    pin = {"requirements.txt": "catalyst>=19.11"}
    assert detect("from catalyst.dl import RunnerState", pin).release.name == "19.11.1"


def test_pins_that_disagree_are_pointed_out():
    lock = 'name = "catalyst"\nversion = "21.12"'
    found = detect(files={"requirements.txt": "catalyst==20.6", "poetry.lock": lock})
    assert found.release.name == "21.12"
    assert [it.name for it in found.rivals] == ["20.06"]
    assert "poetry.lock:2" in found.fix and "requirements.txt:1" in found.fix


def test_a_pin_outside_the_releases_is_refused():
    with pytest.raises(BridgeError, match=r"pins catalyst ==19\.3rc0.*\n.*--catalyst"):
        detect(files={"requirements.txt": "catalyst==19.3rc0"})


def test_ranges_narrow_each_other():
    pins = {"requirements.txt": "catalyst>=20.6", "setup.py": "'catalyst<20.7'"}
    assert detect(files=pins).candidates == [[releases.find("20.06")]]


@pytest.mark.parametrize(
    ("code", "release"),
    [
        ("dl.BackwardCallback('loss')", "22.04"),
        ("dl.AccuracyCallback('logits', 'targets', topk_args=[1])", "21.12"),
        ("runner.train(loaders=loaders, main_metric='auc', load_best_on_end=True)", "20.12"),
        ("class R(dl.Runner):\n    def _handle_batch(self, batch): ...", "20.12"),
        ("def on_batch_end(state):\n    state.metrics.add_batch_value('a', 1)", "19.11.1"),
    ],
)
def test_names_arguments_and_fields_tell_the_release(code, release):
    found = detect("import parts", {"parts.py": f"from catalyst import dl\n{code}"})
    assert found.release.name == release
    assert found.reason.startswith("parts.py:")


def test_a_file_that_does_not_parse_stops_nothing():
    found = detect("import old\nfrom catalyst.dl import BackwardCallback", {"old.py": "print 1"})
    assert (found.release.name, found.rivals) == ("22.04", [])


@pytest.mark.parametrize(
    ("overlay", "release"), [({}, "19.11.1"), ({"stages": {"stage_params": {}}}, "20.12")]
)
def test_a_configs_sections_tell_19_from_20(overlay, release):
    configs = write_project(overlay=overlay)
    Path("requirements.txt").unlink()
    assert detect_config(Config(configs)).release.name == release


def first_steps():
    for path in sorted(CASES.rglob("case.json")):
        case = json.loads(path.read_text())
        verb, target, *_ = shlex.split(case["steps"][0])
        if (path.parent / target).is_file() and verb != "python":
            yield pytest.param(
                path.parent, verb, target, id=f"{case['release']}/{path.parent.name}"
            )


@pytest.mark.parametrize(("case", "verb", "target"), first_steps())
def test_a_case_gets_its_own_generation_or_a_refusal_that_covers_it(case, verb, target):
    shutil.copytree(case, ".", dirs_exist_ok=True)
    real = releases.find(case.parent.name)
    found = detect_config(Config([target])) if verb == "fit" else detect_scripts([Path(target)])
    assert found.release.generation == real.generation or real in found.rivals, str(found)


def test_run_prints_one_line_about_it(command):
    detect("import catalyst\nprint(catalyst.__version__)", {"requirements.txt": "catalyst==21.5"})
    done = command("run", "train.py")
    assert done.stdout == "21.05\n"
    assert (
        done.stderr
        == "bridge: running as Catalyst 21.05: requirements.txt:1 pins catalyst ==21.5\n"
    )
