"""Where Lightning's habits differ from Catalyst's, a project that is called free does not."""

from pathlib import Path

import pytest
import torch
import yaml

from tests.migration import projects


def write(callbacks=None, code="", **settings):
    """One stage of 21.x without a scheduler or an early stop."""

    def change(config):
        del config["stages"]["second"]
        first = config["stages"]["first"]
        del first["scheduler"], first["callbacks"]["schedule"], first["callbacks"]["stop"]
        first.update({"num_epochs": 2, **settings})
        for name, entry in (callbacks or {}).items():
            first["callbacks"].setdefault(name, {}).update(entry)

    words = projects.write("21.12", change)
    Path("src/__init__.py").write_text(f"import torch\n{projects.RUNNER}{code}")
    return words


def own_callback(*methods):
    code = """
@REGISTRY.add
class Own(dl.Callback):
    def __init__(self):
        super().__init__(dl.CallbackOrder.metric)
"""
    for event, line in methods:
        code += f"\n    def {event}(self, runner):\n        {line}\n"
    return {"callbacks": {"own": {"_target_": "Own"}}, "code": code}


@pytest.fixture
def trains_the_same(migrate, verify):
    def check(words):
        assert "free of bridge" in migrate(words).stdout
        done = verify(words, "--full")
        assert done.returncode == 0, done.stdout + done.stderr

    return check


@pytest.fixture
def best_epoch(migrate, main):
    def train(words):
        assert "free of bridge" in migrate(words).stdout
        done = main()
        assert done.returncode == 0, done.stderr
        return torch.load("new/logs/first/checkpoints/best.ckpt")["epoch"] + 1

    return train


def test_own_code_finds_the_model_in_the_mode_of_the_last_loader(trains_the_same):
    """In training mode, this call moves the statistics of batch normalisation."""
    call = "runner.model(torch.arange(32.0).view(8, 4))"
    events = ("on_epoch_start", "on_loader_end", "on_epoch_end")
    trains_the_same(write(**own_callback(*((event, call) for event in events))))


SMOOTHING = """
@REGISTRY.add
class Smoothing(torch.nn.Module):
    def forward(self, logits, targets):
        share = 0.3 if self.training else 0.0
        return torch.nn.functional.cross_entropy(logits, targets, label_smoothing=share)
"""


def test_a_criterion_stays_in_training_mode(trains_the_same):
    trains_the_same(write(code=SMOOTHING, criterion={"_target_": "Smoothing"}))


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ('runner.loaders["train"] = runner.loaders["valid"]', "loaders"),
        ('loaders = runner.loaders; loaders.pop("valid_more", None)', "loaders"),
        ("runner.optimizer.state = type(runner.optimizer.state)(dict)", "optimizer.state"),
        ("runner.optimizer.load_state_dict(self.saved)", "optimizer"),
        ("self.kept = runner.optimizer; self.kept.load_state_dict(self.saved)", "optimizer"),
    ],
)
def test_a_change_that_the_adapter_would_lose_keeps_the_runner(line, path, migrate):
    words = write(**own_callback(("on_epoch_end", line)))
    assert "keeps its Catalyst runner" in migrate(words).stdout
    assert f"`{path}` of the runner, which `Own` sets" in Path("new/MIGRATION.md").read_text()


def with_scores(scores, **saver):
    line = f'runner.loader_metrics["score"] = {scores}[runner.stage_epoch_step - 1]'
    given = own_callback(("on_loader_end", line))
    given["callbacks"]["saver"] = {"metric_key": "score", **saver}
    return write(**given, num_epochs=len(scores))


@pytest.mark.parametrize("kept", [1, 2])
def test_the_best_epoch_must_gain_its_min_delta(kept, best_epoch):
    assert best_epoch(with_scores([1.0, 0.8, 0.75], min_delta=0.1, save_n_best=kept)) == 2


def test_scores_of_own_code_are_ranked_beyond_float32(best_epoch):
    assert best_epoch(with_scores([1000.00002, 1000.00001, 1000.0, 1000.00001])) == 3


RISING = """
@REGISTRY.add
class Rising(torch.nn.Module):
    calls = 0

    def forward(self, logits, targets):
        self.calls += 1
        return logits.sum() * 0 + (1000.00006 if self.calls == 20 else 1000)
"""


def test_means_of_batches_are_ranked_beyond_float32(best_epoch):
    """One validation batch of the second epoch is higher, by the least that float32 can be."""
    saver = {"saver": {"minimize": False}}
    assert best_epoch(write(saver, RISING, criterion={"_target_": "Rising"})) == 2


def test_a_tracker_that_sent_nothing_stays_offline(migrate):
    words, config = write(), Path("config.yml")
    config.write_text(
        config.read_text() + "loggers: {wandb: {_target_: WandbLogger, project: a, mode: disabled}}"
    )
    assert "free of bridge" in migrate(words).stdout
    loggers = yaml.safe_load(Path("new/config.yaml").read_text())["trainer"]["logger"]
    (tracker,) = (logger for logger in loggers if "Wandb" in logger["class_path"])
    assert (tracker["init_args"], tracker["dict_kwargs"]) == (
        {"project": "a"},
        {"mode": "disabled"},
    )


OWN_TRAIN = """    def train(self, mode=True):
        self.scale = 1.0 if mode else 0.5
        return super().train(mode)

    def forward(self, features):
        features = features * self.scale
"""


def test_a_models_own_train_method_is_called_in_every_epoch(trains_the_same):
    words = write()
    parts = projects.PARTS.replace("    def forward(self, features):\n", OWN_TRAIN)
    Path("src/parts.py").write_text(parts)
    trains_the_same(words)


def test_what_a_callback_leaves_for_the_next_stage_keeps_the_runner(migrate):
    given = own_callback(("on_epoch_end", 'runner.seen = getattr(runner, "seen", 0) + 1'))

    def change(config):
        for stage in config["stages"].values():
            stage["callbacks"].update(given["callbacks"])
        config["stages"]["second"]["callbacks"]["optimizer"].pop("accumulation_steps")

    words = projects.write("21.12", change)
    Path("src/__init__.py").write_text(projects.RUNNER + given["code"])
    assert "which an earlier stage leaves for `Own`" in migrate(words).stdout
