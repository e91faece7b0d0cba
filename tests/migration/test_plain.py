"""Projects of built-in parts become plain Lightning, which trains as the release did."""

import re
import sys
from pathlib import Path

import pytest
import torch
import yaml

from tests.migration import projects
from tests.migration.cases import python_of


def stage(config, name):
    return config["stages"][name]


def only_first(config):
    for name in ("second", "third"):
        config["stages"].pop(name, None)


@pytest.mark.parametrize(
    "release",
    [
        "19.06.3",
        "19.10",
        "19.10.1",
        "19.11.6",
        "20.03",
        "20.06",
        "20.12",
        "21.05",
        "21.12",
        "22.04",
    ],
)
def test_it_trains_the_same_to_the_end(release, migrate, verify):
    words = projects.write(release)
    assert "free of bridge" in migrate(words).stdout
    done = verify(words, "--full")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("release", ["19.11.1", "21.12", "22.04"])
def test_one_stage_runs_by_lightnings_own_command_without_bridge(release, migrate, python, folder):
    migrate(projects.write(release, only_first if release < "22" else None))
    without = "import runpy, sys; sys.modules.update(bridge=None, catalyst=None); "
    Path("new/alone.py").write_text(without + "runpy.run_path('main.py', run_name='__main__')")
    words = ["alone.py", "fit", "--config", "config.yaml", "--trainer.max_epochs", "2"]
    done = python.run([sys.executable, *words], folder / "new")
    assert done.returncode == 0, done.stderr
    (last,) = Path("new/logs").rglob("last.ckpt")
    assert torch.load(last)["epoch"] == 1
    assert "bridge" not in Path("new/requirements.txt").read_text()
    assert "# three classes" in Path("new/src/parts.py").read_text()


def test_it_uses_lightnings_own_parts_where_they_agree(migrate):
    migrate(projects.write("22.04"))
    trainer = yaml.safe_load(Path("new/config.yaml").read_text())["trainer"]
    assert trainer["gradient_clip_val"] == 0.3
    kinds = [it["class_path"].rpartition(".")[2] for it in trainer["callbacks"]]
    assert kinds == ["EarlyStopping", "ModelCheckpoint", "Reseed"]
    assert "automatic_optimization" not in python_of("new")


def test_it_trains_with_the_quirks_deleted(migrate, main):
    migrate(projects.write("21.12", only_first))
    Path("new/lit/quirks.py").unlink()
    data = Path("new/lit/data.py")
    data.write_text(re.sub(r".*quirks.*\n", "", data.read_text()))
    config = yaml.safe_load(Path("new/config.yaml").read_text())
    listed = config["trainer"]["callbacks"]
    config["trainer"]["callbacks"] = [it for it in listed if "quirks" not in it["class_path"]]
    Path("new/config.yaml").write_text(yaml.safe_dump(config))
    done = main("fit", "--config", "config.yaml")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("hosted", [False, True], ids=["plain", "hosted"])
@pytest.mark.parametrize(
    ("old", "new", "quantity"),
    [
        (r"lr: 0.2", "lr: 0.21", "learning rate"),
        (r"(gradient_clip_val|max_norm): 0.3", r"\1: 0.2", "gradient norm"),
        (r"seed_everything: 42", "seed_everything: 43", "initial weights"),
    ],
)
def test_a_changed_setting_is_caught(hosted, old, new, quantity, migrate, verify):
    def change(config):
        only_first(config)
        if hosted:
            config["stages"]["callbacks_params"]["check"] = {"callback": "CheckRunCallback"}

    words = projects.write("20.12", change)
    assert ("keeps its Catalyst runner" in migrate(words).stdout) == hosted
    text, count = re.subn(old, new, Path("new/config.yaml").read_text())
    assert count == 1
    Path("new/config.yaml").write_text(text)
    done = verify(words)
    assert done.returncode == 1
    assert quantity in done.stdout.splitlines()[-4]


def with_workers(config):
    only_first(config)
    config["stages"]["data_params"]["num_workers"] = 1
    stage(config, "first")["state_params"]["num_epochs"] = 2


def with_workers_22(config):
    config["run"][0]["loaders"]["train"]["num_workers"] = 1
    config["run"][0]["num_epochs"] = 2


def with_sampler(config):
    only_first(config)
    sampler = {"sampler": "WeightedRandomSampler", "weights": [1, 5, 2] * 14, "num_samples": 24}
    config["stages"]["data_params"]["samplers_params"] = {"train": sampler}


def with_two_losses(config):
    only_first(config)
    kinds = {"entropy": "CrossEntropyLoss", "margin": "MultiMarginLoss"}
    stages = config["stages"]
    stages["criterion_params"] = {"_key_value": True} | {
        k: {"criterion": v} for k, v in kinds.items()
    }
    each = {k: {"callback": "CriterionCallback", "criterion_key": k, "prefix": k} for k in kinds}
    total = {"callback": "CriterionAggregatorCallback", "prefix": "loss", "multiplier": 2}
    total |= {"loss_keys": {"entropy": 1, "margin": 3}, "loss_aggregate_fn": "weighted_mean"}
    stages["callbacks_params"] |= {"loss": total, **each}


def with_maximised_stop(config):
    only_first(config)
    stop = {"metric": "accuracy02", "minimize": False}
    stage(config, "first")["callbacks_params"]["stop"] |= stop


def with_lightning_callback(config):
    only_first(config)
    pruning = {"_target_": "lightning.pytorch.callbacks.LearningRateMonitor"}
    stage(config, "first")["callbacks"]["rates"] = pruning
    config["trainer"] = {"logger": {"class_path": "CSVLogger", "init_args": {"save_dir": "csv"}}}


def with_weights_in_a_sum(config):
    with_two_losses(config)
    config["stages"]["callbacks_params"]["loss"]["loss_aggregate_fn"] = "sum"


def with_unnamed_clip(config):
    only_first(config)
    del config["stages"]["callbacks_params"]["optimizer"]["grad_clip_params"]["func"]


def with_no_numbered_files(config):
    del config["stages"]["third"]
    config["stages"]["callbacks_params"]["saver"]["save_n_best"] = 0


def without_logdir(config):
    del config["stages"]["third"], config["args"]["logdir"]
    del config["stages"]["callbacks_params"]["saver"]


def without_minimize(config):
    config["run"][0] |= {"valid_loader": "valid", "valid_metric": "accuracy01"}


def with_mixup(config):
    only_first(config)
    listed = config["stages"]["callbacks_params"]
    listed["loss"] = {"callback": "MixupCallback", "alpha": 0.4}
    listed["matrix"] = {"callback": "ConfusionMatrixCallback", "num_classes": 3}


def with_mixup_22(config):
    listed, keys = config["run"][0]["callbacks"], {"input_key": "logits", "target_key": "targets"}
    listed["mixup"] = {"_target_": "catalyst.dl.MixupCallback", "keys": ["features"]}
    listed["matrix"] = {"_target_": "catalyst.dl.ConfusionMatrixCallback", "num_classes": 3, **keys}


def with_latest_three(config):
    only_first(config)
    saver = {"_target_": "CheckpointCallback", "logdir": "logs/checkpoints", "save_n_best": 3}
    stage(config, "first")["callbacks"]["saver"] = saver


@pytest.mark.parametrize(
    ("release", "change"),
    [
        ("19.11.1", with_workers),
        ("19.10", with_workers),
        ("22.04", with_workers_22),
        ("20.12", with_sampler),
        ("19.12", with_two_losses),
        ("19.11.1", with_maximised_stop),
        ("21.12", with_lightning_callback),
        ("19.12", with_weights_in_a_sum),
        ("20.12", with_unnamed_clip),
        ("20.12", with_no_numbered_files),
        ("20.12", without_logdir),
        ("22.04", without_minimize),
        ("21.12", with_latest_three),
        ("19.11.6", with_mixup),
        ("22.04", with_mixup_22),
    ],
)
def test_other_built_in_parts(release, change, migrate, verify):
    words = projects.write(release, change)
    assert "free of bridge" in migrate(words).stdout
    done = verify(words, "--full")
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_migrates_where_the_data_is_missing(migrate, verify):
    words = projects.write("20.12", only_first)
    source = Path("src/__init__.py").read_text().replace(', "valid_more": Points(9)', "")
    needy = source.replace("        return {", '        open("rows.txt").close()\n        return {')
    Path("src/__init__.py").write_text(needy)
    assert "the datasets cannot be built here" in migrate(words).stderr
    for folder in (".", "new"):
        Path(folder, "rows.txt").touch()
    done = verify(words, "--full")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("note", ["1e-3", "a: b", "007", '"; import os #\n${x} é\U0001f600'])
def test_config_text_stays_text(note, migrate, verify):
    name = f'st"age\n{note}/..'

    def change(config):
        only_first(config)
        config["model_params"]["note"] = note
        config["runner_params"] = {"output_key": note}
        config["stages"][name] = config["stages"].pop("first")
        for key in ("loss", "accuracy"):
            config["stages"]["callbacks_params"][key]["output_key"] = note
        config["stages"]["callbacks_params"]["accuracy"]["prefix"] = "{top}" + note[:1]
        del config["stages"]["callbacks_params"]["saver"], config["args"]["logdir"]

    words = projects.write("20.12", change)
    config = Path("config.yml")  # PyYAML leaves this one bare, and Catalyst reads it as a number
    config.write_text(config.read_text().replace(": 1e-3\n", ': "1e-3"\n'))
    parts = Path("src/parts.py")
    parts.write_text(parts.read_text().replace("self.note = note", f"assert note == {note!a}"))
    assert "free of bridge" in migrate(words).stdout
    done = verify(words)
    assert done.returncode == 0, done.stdout + done.stderr


def test_old_hardware_settings_become_the_trainers(migrate, verify):
    words = [*projects.write("20.12", only_first), "--amp", "--distributed"]
    migrate(words)
    trainer = yaml.safe_load(Path("new/config.yaml").read_text())["trainer"]
    assert (trainer["precision"], trainer["strategy"]) == ("16-mixed", "ddp")
    assert verify(words).returncode == 0


KEYED_RUNNER = """

class Runner(Runner):
    def __init__(self, model=None, device=None):
        super(Runner, self).__init__(model=model, device=device, output_key="scores")
"""


@pytest.mark.parametrize("release", ["19.11.1", "20.12"])
def test_a_runner_that_only_names_its_keys_is_not_kept(release, migrate, verify):
    def change(config):
        only_first(config)
        for key in ("loss", "accuracy"):
            config["stages"]["callbacks_params"][key]["output_key"] = "scores"

    words = projects.write(release, change)
    Path("src/__init__.py").write_text(projects.EXPERIMENT + KEYED_RUNNER)
    assert "free of bridge" in migrate(words).stdout
    assert "super(Runner" not in python_of("new")
    done = verify(words)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_clipping_algorithm_of_the_yaml_takes_effect(migrate, verify):
    def by_value(config):
        only_first(config)
        clip = {"func": "clip_grad_value_", "clip_value": 0.3}
        config["stages"]["callbacks_params"]["optimizer"]["grad_clip_params"] = clip

    migrate(projects.write("20.12", only_first))
    config = Path("new/config.yaml")
    config.write_text(config.read_text().replace("algorithm: norm", "algorithm: value"))
    done = verify(projects.write("20.12", by_value))
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_argument_of_the_datasets_can_be_set_on_the_command_line(migrate, main):
    migrate(projects.write("20.12", only_first))
    done = main("fit", "--config=config.yaml", "--trainer.max_epochs=1", "--data.datasets.rows=16")
    assert done.returncode == 0, done.stderr
    assert torch.load(next(Path("new/logs").rglob("last.ckpt")))["global_step"] == 16 / 8


def test_a_flag_that_would_replace_a_loaders_entry_is_refused(migrate, main):
    migrate(projects.write("20.12", only_first))
    done = main("fit", "--config=config.yaml", "--data.loaders.train.batch_size=4")
    assert done.returncode != 0 and "change this in the YAML" in done.stderr


def test_a_second_run_keeps_the_table_and_the_weights_of_the_first(migrate, main):
    migrate(projects.write("22.04", without_minimize))
    best = Path("new/logs/train/checkpoints/best.ckpt")
    assert main("fit", "--config=config.yaml", "--trainer.max_epochs=2").returncode == 0
    first = best.read_bytes()

    assert main("fit", "--config=config.yaml", "--trainer.max_epochs=1").returncode == 0

    assert best.with_name("best.ckpt.1").read_bytes() == first != best.read_bytes()
    assert len([*Path("new/logs").rglob("metrics.csv")]) == 2


def test_the_notes_say_that_deterministic_is_gone(migrate):
    migrate([*projects.write("20.12", only_first), "--deterministic"])
    assert "`trainer.deterministic`" in Path("new/MIGRATION.md").read_text()
