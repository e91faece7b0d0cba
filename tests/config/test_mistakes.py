"""Mistakes in a config, as `fit` tells them."""

import json
import re
from pathlib import Path

import pytest

from tests.config.generations import PROJECTS, write

every_generation = pytest.mark.parametrize("release", PROJECTS)


@pytest.fixture
def fit(command):
    return lambda release, *words: command("fit", "c.yml", "--catalyst", release, *words)


def assert_refused(done, *expected, trained=False):
    """Each of `expected` is a line number and a pattern for the cause and the fix."""
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    report = done.stderr.partition("bridge: error: ")[2]
    told = re.findall(r"^c\.yml:(\d+): (.*\n  fix: .+)", report, re.MULTILINE)
    assert [int(line) for line, _ in told] == sorted(line for line, _ in expected), report
    for (_, text), (_, pattern) in zip(told, sorted(expected), strict=True):
        assert re.search(pattern, text, re.DOTALL), report
    assert Path("trained").exists() == trained


MISTAKES = [
    ("num_epochs: 1", "num_epochs: ten", "must be a whole number, not the text 'ten'"),
    ("lr: 0.001", "lr: 0,001", "`lr` must be a number.*write 0.001"),
    ("factor:", "facter:", "no argument `facter`.*did you mean `factor`"),
    ("EarlyStopping", "EarlyStoping", "did you mean `EarlyStoppingCallback`"),
]


@every_generation
def test_the_last_stages_mistakes_are_told_together_before_training(fit, command, release):
    lines = write(release, *(it[:2] for it in MISTAKES))
    assert_refused(fit(release), *zip(lines, (it[2] for it in MISTAKES), strict=True))
    assert not Path("logs").exists()

    findings = json.loads(command("check", "c.yml", "--catalyst", release, "--json").stdout)
    assert [it["line"] for it in findings["findings"] if it["severity"] == "error"] == lines


@every_generation
def test_templates_that_parse_as_text_are_refused(fit, release):
    changes = ("lr: 0.001", "lr: ${lr}"), ("patience: 3", "patience: '{{ n }}'")
    lines = write(release, *changes)
    assert_refused(fit(release), *((it, "not rendered.*render the template") for it in lines))


@every_generation
@pytest.mark.parametrize(
    ("new", "pattern"),
    [
        ("\tlr: 0.001", "has a tab.*spaces"),
        ("      lr: {{ lr }}", "not rendered"),
        ("      lr: !!python/object/apply:os.mkdir [made]", "tag.*is not read"),
    ],
)
def test_a_file_that_cannot_be_read_is_told_by_its_line(fit, release, new, pattern):
    (line,) = write(release, ("      lr: 0.001", new))
    assert_refused(fit(release), (line, pattern))
    assert not Path("made").exists()


@every_generation
def test_an_empty_file_is_refused(fit, release):
    Path("c.yml").touch()
    assert_refused(fit(release), (1, "is empty"))


@every_generation
def test_of_a_repeated_key_the_last_counts_with_a_warning(fit, release):
    (line,) = write(release, ("lr: 0.001", "lr: fast\n      lr: 0.001"))
    done = fit(release)
    assert done.returncode == 0 and f"c.yml:{line + 1}: `lr` is given twice" in done.stderr


@pytest.mark.parametrize(
    ("release", "old", "new", "pattern"),
    [
        ("19", "lr: 0.001", "betas: (0.9, 0.99)", "must be a list of numbers"),
        ("19", "num_epochs: 1", "num_epochs: 1.5", "must be a whole number"),
        ("19", "lr: 0.001", "lr:", "must be a number, not empty"),
        ("19", "lr: 0.001", "lr: {lr}", "not a mapping"),
        ("19", "batch_size: 8", "batch_size: '8'", "without quotes"),
        ("19", "callback: EarlyS", "calback: EarlyS", "did you mean `callback` by `calback`"),
        ("19", "optimizer: Adam", "optimizer: adam", "did you mean `Adam`"),
        ("20", "optimizer: Adam", "optimizer: ${name}", "not rendered"),
        ("20", "stop:", "halt: true\n      stop:", "`halt` must be a mapping"),
        ("20", "model: Net", "model: BertClassifier", "is not available"),
        ("21", "lr: 0.5}", "lr: 0,5}", "a comma splits a number"),
        ("21", "batch_size: 8", "batch_sise: 8", "did you mean `batch_size`"),
        ("21", "src.Net", "src.Nett", "did you mean `Net`"),
        ("22", "_call_: train", "_call_: trian", "did you mean `train`"),
        ("22", "seed: 7", "seed: 7.0", "must be a whole number.*without a point"),
        ("19", "model: Net", "model:", "has no `model`.*write `model: NAME`"),
        ("22", "src.Net", "gone.Net", "cannot be found"),
    ],
)
def test_a_mistake_is_told_before_training(fit, release, old, new, pattern):
    (line,) = write(release, (old, new))
    assert_refused(fit(release), (line, pattern))


@pytest.mark.parametrize(
    ("release", "key"), [("19", "callback"), ("21", "metric_key: loss, _target_")]
)
@pytest.mark.parametrize("limit", ["'0,5'", "0,5"])
def test_a_wrong_limit_of_clipping_is_told_before_training(fit, release, key, limit):
    entry = f"clip: {{{key}: OptimizerCallback, grad_clip_params: {{max_norm: {limit}}}}}"
    (line,) = write(release, ("stop:", f"{entry}\n      stop:"))
    assert_refused(fit(release), (line, "decimal"))


def test_a_missing_argument_is_told_before_training(fit):
    (line,) = write("20", ("stop:", "halt: {callback: EarlyStoppingCallback}\n      stop:"))
    assert_refused(fit("20"), (line, "missing the argument `patience`"))


@pytest.mark.parametrize("release", ["19", "20", "21"])
def test_a_missing_expdir_is_told_with_what_else_can_be_seen(fit, release):
    expdir, rate = write(release, ("expdir: src", "expdir: gone"), ("lr: 0.001", "lr: 0,001"))
    assert_refused(fit(release), (expdir, "`gone` is not in"), (rate, "write 0.001"))


def test_a_mistake_on_the_command_line_is_located_there(fit):
    write("19")
    override = "--stages/third/optimizer_params/lr=fast:str"
    done = fit("19", "--expdir", "gone", override)
    assert "\n--expdir: the expdir `gone`" in done.stderr and f"\n{override}: " in done.stderr


def test_a_value_that_pytorch_refuses_has_no_traceback(fit):
    write("19", ("lr: 0.5", "lr: -0.5"))
    assert_refused(fit("19"), (13, "Invalid learning rate"))


def test_a_template_that_breaks_the_projects_own_class_is_blamed(fit):
    source = "Net.__init__ = lambda self, width=4: torch.nn.Linear.__init__(self, width, 3)"
    write("19", ("model: Net", "model: Net\n  width: ${width}"), source=source)
    assert_refused(fit("19"), (3, "not rendered, and Net failed"))


def test_migrate_tells_the_same_mistakes(command):
    lines = write("20", *(it[:2] for it in MISTAKES))
    done = command("migrate", "c.yml", "--catalyst", "20", "--out", "new")
    assert_refused(done, *zip(lines, (it[2] for it in MISTAKES), strict=True))


@pytest.mark.parametrize(
    ("release", "old"),
    [
        *((it, old) for it in ("19", "20") for old in ("main_metric: loss", " metric: loss")),
        ("19", "reduce_metric: loss"),
        ("20", "reduced_metric: loss"),
        *((it, old) for it in ("21", "22") for old in ("metric_key: loss", "metric_key: loss}")),
        ("21", "valid, metric_key: loss"),
        ("22", "valid_metric: loss"),
    ],
)
def test_a_missing_metric_is_told_with_its_line_and_those_that_exist(fit, release, old):
    changes = (old, old.replace("loss", "dice")), ("num_epochs: 1", "num_epochs: 2")
    line, _ = write(release, *changes)
    done = fit(release)
    assert_refused(done, (line, "metric `dice`.*choose from .*loss"), trained=True)
    assert "2/2" not in done.stdout


def test_a_near_miss_lists_the_other_metrics_too(fit):
    (line,) = write("22", ("valid_metric: loss", "valid_metric: los"))
    assert_refused(fit("22"), (line, "did you mean `loss`.*lr, momentum"), trained=True)


OWN_DATASETS = """
from catalyst.dl import SupervisedConfigRunner
class Runner(SupervisedConfigRunner):
    def get_datasets(self, stage):
        return {"train": Rows(), "valid": Rows()}
"""
ALONE = ("  train: {}\n  second: {}\n", "")


@pytest.mark.parametrize(
    ("release", "key", "more", "source"),
    [
        ("19", "valid_loader", [ALONE], ""),
        ("20", "valid_loader", [ALONE], ""),
        ("21", "loader_key", [], ""),
        ("22", "loader_key", [], ""),
        ("22", "valid_loader", [], ""),
        (
            "21",
            "loader_key",
            [("SupervisedConfigRunner", "src.Runner"), ("  first: &first", "  third: &first")],
            OWN_DATASETS,
        ),
    ],
)
def test_a_missing_loader_is_told_before_training(fit, release, key, more, source):
    *_, line = write(release, *more, (f"{key}: valid", f"{key}: test"), source=source)
    assert_refused(fit(release), (line, "loader `test`.*choose from train, valid"))
