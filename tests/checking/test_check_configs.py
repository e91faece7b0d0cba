import pytest

from tests.projects import CONFIG, SOURCE

CONFIG_21 = """\
args: {expdir: src}
runner: {_target_: MyRunner}
model: {_target_: Net}
stages:
  train:
    optimizer: {_target_: Adam, lr: 0.1}
    callbacks:
      accuracy: {_target_: AccuracyCallback, input_key: logits, target_key: targets}
"""
SOURCE_21 = """\
from catalyst import dl, registry
class Net: ...
class MyRunner(dl.SupervisedConfigRunner): ...
registry.REGISTRY.add(Net, MyRunner)
"""
CONFIG_22 = """\
runner:
  _target_: catalyst.runners.SupervisedRunner
  model: {_target_: nets.Net}
run:
  - _call_: train
    num_epochs: 1
    criterion: {_target_: torch.nn.CrossEntropyLoss, reduction: sum}
    callbacks:
      - {_target_: catalyst.callbacks.AccuracyCallback, input_key: a, target_key: b}
"""
PROJECTS = {
    "19.11.1": (CONFIG, {"src/__init__.py": SOURCE}),
    "20.12": (CONFIG, {"src/__init__.py": SOURCE}),
    "21.12": (CONFIG_21, {"src/__init__.py": SOURCE_21}),
    "22.04": (CONFIG_22, {"nets.py": "class Net: ..."}),
}


def project(release, old="", new="", more_source=""):
    config, code = PROJECTS[release]
    assert old in config
    code = {name: text + more_source for name, text in code.items()}
    return {
        "c.yml": config.replace(old, new),
        "lib/inner.py": "class Adam: ...",
        "lib/utils/catalyst.py": "",
        **code,
    }


def stage(text):
    return "train: {}", f"train:\n    {text}"


FAULTS = [
    ("19.11.1", "model: Net", "model: Nett", "2 error unknown-name", "`Net`"),
    ("19.11.1", "SGD", "Adamm", "13 error unknown-name", "`Adam`"),
    ("19.11.1", "lr:", "momentun:", "14 error unknown-argument", "`momentum`"),
    ("20.12", "CriterionCallback", "CriterionCalback", "17 error unknown-name", "Callback`"),
    ("20.12", "model: Net", "model: BertClassifier", "2 error left-out", ""),
    ("20.12", *stage("optimizer_params: {nesterof: 1}"), "23 error unknown-argument", "`nesterov`"),
    ("20.12", *stage("callbacks_params: {saver: {save_best: 1}}"),
     "23 error unknown-argument", "`save_n_best`"),
    ("20.12", *stage("optimiser_params: {lr: 1}"), "23 warning unread-key", "`optimizer_params`"),
    ("20.12", "lr: 0.5", "lr: 0.5\n    lr: 1", "15 warning unread-key", "delete"),
    ("20.12", *stage("scheduler_params: {scheduler: StepLR, step_size: 1, verbose: true}"),
     "23 note dependency", "nothing"),
    ("20.12", "logdir: logs", "seed: 7", "5 warning kept-quirk", "--seed"),
    ("20.12", "train: {}", "train: {}\n  tune: {callbacks_params: {saver: null}}",
     "23 note changed-result", "new weights"),
    ("19.11.1", "lr: 0.5", "weight_decay: 0.1", "14 note kept-quirk", "decouple_weight_decay"),
    ("21.12", "Adam", "Adamm", "6 error unknown-name", "`Adam`"),
    ("21.12", "target_key", "output_key", "8 error unknown-argument", "`target_key`"),
    ("22.04", "callbacks.Accuracy", "callbacks.Acuracy", "9 error unknown-name", "`Accuracy"),
    ("22.04", "catalyst.callbacks.", "", "9 error unknown-name", "import path"),
    ("22.04", "num_epochs", "epochs", "6 error unknown-argument", "`num_epochs`"),
    ("22.04", "nets.Net", "nets.Nett", "3 error unknown-name", "`Net`"),
    ("22.04", "EntropyLoss", "EntropyLos", "7 error unknown-name", "`CrossEntropyLoss`"),
    ("20.12", *stage("scheduler_params: {scheduler: StepLR}"),
     "23 error missing-argument", "add `step_size`"),
    ("20.12", *stage("callbacks_params: {stop: {callback: EarlyStoppingCallback}}"),
     "23 error missing-argument", "add `patience`"),
    ("20.12", *stage("callbacks_params: {stop: {patience: 1}}"),
     "23 error missing-argument", "`callback: NAME`"),
    ("20.12", "  train: {}", "", "6 error missing-argument", "`train: {}`"),
    ("20.12", "batch_size: 8", "shiftt: 1", "8 error unknown-argument", "`shift`"),
    ("20.12", "lr: 0.5", "lr: trial.suggest_flot('lr', 0, 1)",
     "14 error wrong-type", "`suggest_float`"),
    ("21.12", ", target_key: targets", "", "8 error missing-argument", "add `target_key`"),
    ("22.04", "nn.CrossEntropyLoss, reduction: sum", "optim.SGD",
     "7 error missing-argument", "add `params`"),
    ("22.04", "reduction", "reducton", "7 error unknown-argument", "`reduction`"),
]  # fmt: skip

LOOKALIKES = [
    ("20.12", "lr: 0.5", "weight_decay: 0.1", ""),
    ("20.12", "logdir: logs", "seed: 42", ""),
    ("20.12", "lr: 0.5", "layerwise_params: {a: {lr: 1}}\n    load_from_previous_stage: true", ""),
    ("20.12", "model: Net", "model: Net\n  name: {model: resnet18}", ""),
    (
        "20.12",
        "batch_size: 8",
        "model: resnet18\n    callback: mine",
        "class More(Experiment):\n    def get_datasets(self, stage, model, callback): ...",
    ),
    ("20.12", "args:", "spare:\n  optimizer_params: {optimizer: Gone}\nargs:", ""),
    ("20.12", *stage("my_params: {a: 1}"), ""),
    ("20.12", "model: Net", "model: tiny", "registry.Model(Net, name='tiny')"),
    ("20.12", "model: Net", "model: ResnetUnet", "@registry.Model\nclass ResnetUnet: ..."),
    ("20.12", "SGD", "Ranger", "import lib\nregistry.Optimizer(lib.Ranger)"),
    ("20.12", "lr: 0.5", "own: 1", "@registry.Optimizer\nclass SGD: ..."),
    ("21.12", "_target_: Adam", "_target_: lib.inner.Adam, own: 1", ""),
    ("20.12", *stage("scheduler_params: {scheduler: StepLR, step_size: 2}"), ""),
    ("20.12", "lr: 0.5", "lr: \"trial.suggest_float('lr', 0.1, 1)\"", ""),
    ("22.04", "input_key: a, target_key: b", "_mode_: partial", ""),
    ("21.12", "args:", "spare: {_target_: Gone}\nargs:", ""),
    ("22.04", "CrossEntropyLoss, reduction: sum", "DataParallel", ""),
]


@pytest.mark.parametrize(("release", "old", "new", "expected", "fix"), FAULTS)
def test_a_fault_is_reported_with_its_line_and_fix(check, release, old, new, expected, fix):
    outcome = check(project(release, old, new), release, paths=["c.yml"])
    assert outcome.brief == [f"c.yml:{expected}"]
    assert fix in outcome.findings[0]["fix"]


@pytest.mark.parametrize(("release", "old", "new", "more_source"), LOOKALIKES)
def test_a_lookalike_is_left_alone(check, release, old, new, more_source):
    assert check(project(release, old, new, more_source), release).brief == []


@pytest.mark.parametrize(
    "more_source",
    [
        "import lib\nregistry.MODELS.add_from_module(lib)",
        "for it in dir():\n    registry.Model(it)",
        "registry.MODELS[__name__] = Net",
        "class Own(Experiment):\n    def get_model(self, stage): ...",
        "if dir():\n    import lib.utils.catalyst",
    ],
)
def test_a_name_that_only_a_run_could_know_is_no_error(check, more_source):
    outcome = check(project("20.12", "model: Net", "model: resnet34", more_source), "20.12")
    assert outcome.brief == ["c.yml:2 warning unknown-name"]


def test_the_only_package_stands_in_for_an_expdir_given_by_flag(check):
    files = project("20.12", "Net\nargs:\n  expdir: src", "Nett\nargs:")
    assert check(files, "20.12").brief == ["c.yml:2 error unknown-name"]
    assert check(files, "20.12", paths=["c.yml"]).brief == ["c.yml:2 warning unknown-name"]


def test_an_overlay_takes_the_release_and_code_of_its_base(check):
    overlay = "stages:\n  train:\n    criterion: {_target_: Nett}\n"
    outcome = check({**project("21.12"), "a.yml": overlay})
    assert outcome.releases == ["21.12"]
    assert [(it["file"], it["fix"]) for it in outcome.errors] == [("a.yml", "did you mean `Net`?")]


def test_decay_that_is_left_to_the_optimizer_is_no_quirk(check):
    files = project("19.11.1", "lr: 0.5", "weight_decay: 0.1")
    off = "OptimizerCallback\n      decouple_weight_decay: false"
    files["c.yml"] = files["c.yml"].replace("OptimizerCallback", off)
    assert check(files, "19.11.1").brief == []
