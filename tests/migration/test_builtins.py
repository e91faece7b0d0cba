"""The rarer built-in callbacks come out free of bridge, or say what keeps them.

ALL_CASES=1 adds further variants of each.
"""

import os
import re
import sys
from pathlib import Path

import pytest
import torch
import yaml

from tests.migration import projects
from tests.migration.test_differences import own_callback
from tests.migration.test_differences import write as write_stage
from tests.migration.test_scripts import PARTS

VARIANT = pytest.mark.skipif(not os.environ.get("ALL_CASES"), reason="runs with ALL_CASES=1")


@pytest.fixture
def trains_the_same(migrate, verify):
    def check(words, *more):
        summary = migrate(words).stdout
        assert "free of bridge" in summary, summary
        done = verify(words, "--full", *more)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return check


def write_staged(release, callbacks, code="", change=None):
    """One stage of 19.x or 20.x, of three epochs."""

    def one_stage(config):
        stages = config["stages"]
        del stages["second"], stages["third"]
        stages["first"] = {"callbacks_params": callbacks}
        if change:
            change(config)

    words = projects.write(release, one_stage)
    Path("src/__init__.py").write_text(f"import torch\n{projects.EXPERIMENT}{code}")
    return words


def write_script(code, release):
    Path("train.py").write_text(PARTS + code)
    return ["train.py", "--catalyst", release]


def assert_same_weights(first, second):
    torch.testing.assert_close(dict(first), dict(second), rtol=0, atol=1e-6)


# Early stops, dicts of models and resized datasets


@pytest.mark.parametrize(("sign", "minimize"), [(1, False), (-1, True)])
def test_a_gain_of_exactly_min_delta_is_progress(sign, minimize, migrate, main):
    scores = [sign * score for score in (0.25, 0.5, 0.75, 0.875, 0.875, 2, 3)]
    line = f'runner.loader_metrics["score"] = {scores}[runner.stage_epoch_step - 1]'
    given = own_callback(("on_loader_end", line))
    watch = {"loader_key": "valid", "metric_key": "score", "minimize": minimize}
    stop = {"_target_": "EarlyStoppingCallback", "patience": 2, "min_delta": 0.25, **watch}
    given["callbacks"]["stop"] = stop
    assert "free of bridge" in migrate(write_stage(**given, num_epochs=7)).stdout
    assert main().returncode == 0
    assert torch.load("new/logs/first/checkpoints/last.ckpt")["epoch"] + 1 == 5


def test_a_dataset_may_be_resized_as_an_epoch_starts(trains_the_same):
    line = (
        "for loader in runner.loaders.values(): "
        'data = loader.dataset; whole = vars(data).setdefault("whole", data.points); '
        "data.points = whole[: [18, 43, 10][runner.stage_epoch_step - 1]]"
    )
    trains_the_same(write_stage(**own_callback(("on_epoch_start", line)), num_epochs=3))


GAN = """
from catalyst.dl import Runner as Base


class Runner(Base):
    def _batch2device(self, batch, device):
        return dict(zip(("features", "targets"), batch))

    def forward(self, batch):
        assert isinstance(self.model, dict) and self.model.get("other") is None
        return {key: model(batch["features"]) for key, model in self.model.items()}


class Experiment(Experiment):
    def _postprocess_model_for_stage(self, stage, model):
        if isinstance(model, dict):
            model["critic"].head.bias.data.fill_(0.5)
        return model
"""


def test_a_dict_of_models_stays_one_and_takes_turns(trains_the_same):
    def in_phase(name, **entry):
        return {"_wrapper": {"callback": "PhaseBatchWrapperCallback", name: ["judge"]}, **entry}

    turns = {"train_phases": {"judge": 3, "forge": 2}, "valid_mode": "all"}
    callbacks = {"phases": {"callback": "PhaseManagerCallback", **turns}}
    for key, name in (("critic", "active_phases"), ("forger", "inactive_phases")):
        loss = {"callback": "CriterionCallback", "prefix": f"loss_{key}", "output_key": key}
        step = {"callback": "OptimizerCallback", "loss_key": f"loss_{key}", "optimizer_key": key}
        callbacks |= {key: in_phase(name, **loss), f"{key}_step": in_phase(name, **step)}

    def change(config):
        keys, stages = ("critic", "forger"), config["stages"]
        config["model_params"] = {"_key_value": True, **{key: {"model": "Net"} for key in keys}}
        optimizers = {key: {"optimizer": "SGD", "lr": 0.1, "_model": key} for key in keys}
        stages["optimizer_params"] = {"_key_value": True, **optimizers}
        stages["state_params"] |= {"main_metric": "loss_forger", "batch_consistant_metrics": False}
        del stages["callbacks_params"]

    trains_the_same(write_staged("19.11.6", callbacks, GAN, change))


WASSERSTEIN = """
from catalyst.dl import GanRunner as Runner


@registry.Model
class Layer(torch.nn.Linear):
    pass


class Experiment(ConfigExperiment):
    def get_datasets(self, stage, rows):
        def points(count):
            return [{"data": torch.randn(3) + 1, "noise": torch.randn(2)} for _ in range(count)]

        return {"train": points(rows), "valid": points(16)}
"""
DRAWING = """

class Runner(Runner):
    def _get_real_data_conditions(self):
        return [torch.randn(3)]

    _get_fake_data_conditions = _get_real_data_conditions


def forward(self, rows, shift=0):
    return torch.nn.Linear.forward(self, rows + shift + torch.randn_like(rows))


Layer.forward = forward
"""


@VARIANT
@pytest.mark.parametrize("more", ["", DRAWING], ids=["plain", "random conditions"])
def test_catalysts_gan_runner_trains_with_a_penalty(more, trains_the_same):
    def during(phase, name, **entry):
        wrapper = {"callback": "PhaseBatchWrapperCallback", "active_phases": [f"{phase}_train"]}
        return {"_wrapper": wrapper, "callback": f"{name}Callback", **entry}

    turns = {"discriminator_train": 2, "generator_train": 1}
    callbacks = {
        "phases": {"callback": "PhaseManagerCallback", "train_phases": turns, "valid_mode": "all"},
        "penalty": during(
            "discriminator",
            "GradientPenalty",
            prefix="loss_discriminator",
            criterion_key="penalty",
            critic_model_key="discriminator",
            multiplier=10,
        ),
        "forged": during(
            "generator",
            "Criterion",
            prefix="loss_generator",
            criterion_key="mean",
            output_key="fake_logits",
            input_key="data",
        ),
    }
    keys = ("discriminator", "generator")
    for key in keys:
        callbacks[key] = during(key, "Optimizer", loss_key=f"loss_{key}", optimizer_key=key)

    def change(config):
        stages, sizes = config["stages"], {"discriminator": (3, 1), "generator": (2, 3)}
        models = {
            key: {"model": "Layer", "in_features": inputs, "out_features": outputs}
            for key, (inputs, outputs) in sizes.items()
        }
        config["model_params"] = {"_key_value": True, **models}
        optimizers = {key: {"optimizer": "SGD", "lr": 0.01, "_model": key} for key in keys}
        stages["optimizer_params"] = {"_key_value": True, **optimizers}
        stages["criterion_params"] = {
            "_key_value": True,
            "penalty": {"criterion": "GradientPenaltyLoss"},
            "mean": {"criterion": "MeanOutputLoss"},
        }
        stages["state_params"]["main_metric"] = "loss_generator"
        del stages["callbacks_params"]

    trains_the_same(write_staged("20.03.3", callbacks, WASSERSTEIN + more, change))


TWO_MODELS = """\
class Runner(dl.Runner):
    def _handle_batch(self, batch):
        loss = sum(self.criterion(model(batch[0]), batch[1]) for model in self.model.values())
        self.batch_metrics["loss"] = loss

    def predict_batch(self, batch):
        return self.model.get("b")(batch[0])


models = {"a": network(), "b": network()}
optimizer = torch.optim.SGD(nn.ModuleDict(models).parameters(), lr=0.3)
runner = Runner()
runner.train(model=models, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, loaders=loaders,
               callbacks=[dl.OptimizerCallback("loss")], num_epochs=2, logdir="logs")
torch.save(torch.load("logs/checkpoints/best.pth")["model_b_state_dict"], "b.pt")
rows = runner.predict_loader(loader=loaders["valid"], resume="logs/checkpoints/best.pth")
torch.save(list(rows), "rows.pt")
"""


def test_a_script_finds_each_model_of_a_dict_in_its_checkpoint(trains_the_same):
    trains_the_same(write_script(TWO_MODELS, "20.12"))


# Rates, metrics and checkpoints

WARM_UP = """
from catalyst.dl.callbacks import LRUpdater, MixupCallback


@registry.Callback
class WarmUp(LRUpdater):
    steps = 0

    def calc_lr(self):
        self.steps += 1
        return self.init_lr * min(self.steps / 10, 1)

    def calc_momentum(self):
        return 0.9 - 0.01 * self.steps


@registry.Callback
class LateMixup(MixupCallback):
    def on_loader_start(self, state):
        super().on_loader_start(state)
        self.is_needed &= state.epoch > 1
"""
QUERIES = """
class Points(Points):
    def __getitem__(self, index):
        point, label = super().__getitem__(index)
        return {"features": point, "targets": label, "is_query": index % 3 == 0}
"""


@pytest.mark.parametrize(
    ("release", "more"),
    [
        (
            "19.11.6",
            {
                "PrecisionRecallF1Score": {"num_classes": 3, "threshold": 0.45},
                "IterationCheckpoint": {"num_iters": 4, "save_n_last": 2},
            },
        ),
        (
            "20.12",
            {
                "PrecisionRecallF1Score": {"class_names": ["a", "b"], "activation": "Softmax"},
                "MulticlassDiceMetric": {},
                "KNNMetric": {"num_classes": 3, "num_neighbors": 3},
                "CMCScore": {"topk_args": [1, 3]},
                "IterationCheckpoint": {"period": 5},
            },
        ),
    ],
)
def test_subclasses_and_the_metrics_of_old_releases(release, more, trains_the_same):
    callbacks = {name: {"callback": f"{name}Callback", **rest} for name, rest in more.items()}
    callbacks |= {"warm_up": {"callback": "WarmUp"}, "loss": {"callback": "LateMixup"}}
    code = WARM_UP.replace(".dl.callbacks", ".dl" if release == "20.12" else ".dl.callbacks")
    words = write_staged(release, callbacks, code)
    Path("src/parts.py").write_text(projects.PARTS + QUERIES)
    report = trains_the_same(words)
    assert "not compared" not in report, report


LABEL_MAPS = """\
from catalyst.dl.callbacks.metrics import dice, iou

model = network()
overlaps = [
    dice.MulticlassDiceMetricCallback(class_names={0: "a", 2: "c"}, class_prefix="dice"),
    iou.MulticlassIOUMetricCallback(prefix="iou"),
]
dl.SupervisedRunner().train(model, nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), 0.3),
                            loaders, "logs", overlaps, num_epochs=2)
"""
DECAY = """\
from catalyst.callbacks.scheduler import ILRUpdater


class Decay(ILRUpdater):
    def calc_lr(self):
        return self.optimizer.param_groups[0]["lr"] * 0.9


model = network()
optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
dl.SupervisedRunner().train(model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer,
                            loaders=loaders, callbacks=[Decay()], num_epochs=2)
"""


@VARIANT
def test_a_script_scores_maps_of_labels(trains_the_same):
    report = trains_the_same(write_script(LABEL_MAPS, "20.02.4"))
    assert not re.search("dice|iou|mean", report), report  # it would name those without a twin


@VARIANT
def test_a_script_sets_its_rate_by_a_formula(trains_the_same):
    trains_the_same(write_script(DECAY, "22.04"))


def save_weights(**more):
    names = {}
    exec(projects.PARTS, names)
    torch.save({"model_state_dict": names["Net"](6).state_dict(), **more}, "start.pth")


@pytest.mark.parametrize("release", [pytest.param("19.11.6", marks=VARIANT), "21.12"])
def test_a_resume_of_weights_gives_the_first_ones(release, trains_the_same):
    save_weights(epoch=7)
    saver = {"saver": {"resume": "start.pth"}}
    trains_the_same(write_stage(saver) if release > "21" else write_staged(release, saver))


def test_an_evaluation_resumes_from_the_stage_before(trains_the_same):
    def change(config):
        stages = config["stages"]
        shared = {key: stages.pop(key) for key in ("callbacks_params", "optimizer_params")}
        stages["first"] = shared
        loader = {"callback": "CheckpointCallback", "resume": "logs/checkpoints/last.pth"}
        callbacks = {"loader": loader, "loss": {"callback": "CriterionCallback"}}
        stages["infer"] = {"callbacks_params": callbacks, "state_params": {"num_epochs": 1}}

    code = """
class Experiment(Experiment):
    def get_datasets(self, stage, rows):
        trained = {} if stage == "infer" else {"train": Points(rows)}
        return {**trained, "valid": Points(22, wrong=True)}
"""
    trains_the_same(write_staged("20.12", {}, code, change))


@pytest.mark.parametrize(
    ("callbacks", "cause"),
    [
        ({"saver": {"resume": "start.pth"}}, "a `resume` that restores more than the weights"),
        ({"find": {"callback": "LRFinder", "final_lr": 1}}, "ends the run with an exception"),
    ],
)
def test_what_has_no_exact_form_says_why(callbacks, cause, migrate):
    save_weights(epoch=1)
    assert cause in migrate(write_staged("20.12", callbacks)).stdout


# Exports


def test_the_pruned_model_is_exported(trains_the_same, main, command):
    tools = {
        "Pruning": {"pruning_fn": "l1_unstructured", "amount": 0.5},
        "Tracing": {"input_key": "features", "logdir": "logs"},
        "Onnx": {"input_key": "features", "logdir": "logs", "filename": "net.onnx"},
        "Quantization": {"logdir": "logs"},
    }
    words = write_stage({name: {"_target_": f"{name}Callback", **tools[name]} for name in tools})
    trains_the_same(words)
    assert command("fit", *words).returncode == main().returncode == 0
    old, new = (torch.jit.load(f"{root}/logs/traced_model.pth") for root in (".", "new"))
    assert_same_weights(old.state_dict(), new.state_dict())
    assert (new.state_dict()["model.head.weight"] == 0).sum() == 9
    rows = torch.arange(8.0).view(2, 4)
    torch.testing.assert_close(old(rows), new(rows))
    assert Path("logs/net.onnx").read_bytes() == Path("new/logs/net.onnx").read_bytes()
    old, new = (torch.load(f"{root}/logs/quantized.pth") for root in (".", "new"))
    key = "head._packed_params._packed_params"
    assert old["model_state_dict"][key][0].equal(new["model_state_dict"][key][0])
    assert "onnx" in Path("new/requirements.txt").read_text().split()


@VARIANT
def test_the_best_epoch_is_traced(trains_the_same, main, command):
    words = write_staged("20.12", {"trace": {"callback": "TracingCallback"}})
    trains_the_same(words)
    assert command("fit", *words).returncode == main().returncode == 0
    name = "logs/trace/traced-best-forward.pth"
    assert_same_weights(*(torch.jit.load(path).state_dict() for path in (name, f"new/{name}")))


# Trackers and trials


def offline_runs(folder):
    """The record that opens each run, and the names of what was logged in it."""
    from wandb.proto.wandb_internal_pb2 import Record

    for file in sorted(Path(folder).rglob("*.wandb")):
        data, start, records = file.read_bytes(), 7, []
        while start + 7 < len(data):
            end = start + 7 + int.from_bytes(data[start + 4 : start + 6], "little")
            if data[start + 6] == 1:  # a record that no block's end cuts
                records.append(Record.FromString(data[start + 7 : end]))
            start = end
        items = (item for record in records for item in record.history.item)
        names = {item.key or "/".join(item.nested_key) for item in items}
        yield next(record.run for record in records if record.HasField("run")), names


def test_the_wandb_logger_runs_with_its_arguments(migrate, main, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    words, config = write_stage(), Path("config.yml")
    given = {"project": "a", "group": "b", "tags": ["c", "d"], "mode": "offline"}
    loggers = {"wandb": {"_target_": "WandbLogger", "log_batch_metrics": True, **given}}
    config.write_text(config.read_text() + yaml.safe_dump({"loggers": loggers}))
    assert "free of bridge" in migrate(words).stdout
    done = main()
    assert done.returncode == 0, done.stderr
    ((run, names),) = offline_runs("new")
    assert (run.project, run.run_group, list(run.tags)) == ("a", "b", ["c", "d"])
    assert "valid/loss" in names


def test_a_config_with_a_wandb_runner_gets_its_monitoring_params(migrate):
    given = {"project": "a", "group": "b", "log_on_batch_end": True, "checkpoints_glob": []}
    code = "from catalyst.dl import SupervisedWandbRunner as Runner\n"
    words = write_staged("19.11.6", {}, code, lambda config: config.update(monitoring_params=given))
    assert "free of bridge" in migrate(words).stdout
    tracker = yaml.safe_load(Path("new/config.yaml").read_text())["trainer"]["logger"][-1]
    assert (tracker["init_args"], tracker["dict_kwargs"]) == ({"project": "a"}, {"group": "b"})


WANDB_RUNNER = """\
model = network()
runner = dl.SupervisedRunner() if args.plateau else dl.SupervisedWandbRunner()
runner.train(model, nn.CrossEntropyLoss(), torch.optim.SGD(model.parameters(), lr=0.3), loaders,
             logdir="logs", num_epochs=2,
             monitoring_params={"project": "a", "tags": [args.metric], "mode": "disabled"})
"""


@VARIANT
def test_a_wandb_runner_becomes_a_logger(trains_the_same, python):
    trains_the_same(write_script(WANDB_RUNNER, "19.11.6"))
    code = "".join(Path("new/train.py").read_text().split())
    assert 'WandbLogger(project="a",log_model=True,tags=[args.metric],mode="disabled"' in code
    done = python.run([sys.executable, "train.py", "--plateau"], Path("new").absolute())
    assert "migrated for other settings" in done.stderr  # that run asked for no tracker


WANDB_FOLDS = """\
from catalyst.contrib.callbacks import WandbLogger

for fold in range(2):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
    dl.SupervisedRunner().train(
        model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer, loaders=loaders,
        callbacks=[WandbLogger(project="a", name=f"fold{fold}", log="all"), dl.TracingCallback()],
        logdir=f"logs/{fold}", num_epochs=1,
    )
"""


def test_each_fold_has_a_run_and_a_trace(migrate, python, monkeypatch):
    """The network's `forward` calls its argument `input`, so the batches do too."""
    rows = 'rows = [{"input": row, "targets": label} for row, label in rows]\nloaders = {'
    code = (PARTS + WANDB_FOLDS).replace("loaders = {", rows)
    Path("train.py").write_text(code.replace("Runner()", 'Runner(input_key="input")'))
    summary = migrate(["train.py", "--catalyst", "20.12"]).stdout
    assert "free of bridge" in summary, summary
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    done = python.run([sys.executable, "train.py"], Path("new").absolute())
    assert done.returncode == 0, done.stderr
    assert sorted(run.display_name for run, _ in offline_runs("new")) == ["fold0", "fold1"]
    assert Path("new/logs/1/trace/traced-best-forward.pth").exists()


STUDY = """\
import optuna


def objective(trial):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=trial.suggest_float("lr", 0, 1))
    pruning = dl.OptunaPruningCallback(trial, "valid", "loss", minimize=True)
    dl.SupervisedRunner().train(model=model, criterion=nn.CrossEntropyLoss(), optimizer=optimizer,
                                loaders=loaders, callbacks=[pruning], num_epochs=3)
    return trial.best_score


study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1))
for rate in (0.5, 0.001):
    study.enqueue_trial({"lr": rate})
study.optimize(objective, n_trials=2)
print("STEPS", [(one.state.name, list(one.intermediate_values)) for one in study.trials])
torch.save(torch.tensor(study.best_value), "best.pt")
"""


def test_a_study_prunes_the_same_trials(trains_the_same, python):
    trains_the_same(write_script(STUDY, "22.04"))
    done = python.run([sys.executable, "train.py"], Path("new").absolute())
    assert "STEPS [('COMPLETE', [1, 2, 3]), ('PRUNED', [1])]" in done.stdout, done.stderr


UNPRUNED = """\
import optuna
from catalyst import metrics


class Scaled(dl.SupervisedRunner):
    def handle_batch(self, batch):
        self.batch["logits"] = self.model(batch["features"]) * self.hparams["scale"]


trial = optuna.create_study().ask()
trial.suggest_float("scale", args.patience, args.patience)
model, depths = network(), [1, args.accumulate + 1]
Scaled().train(
    model=model,
    criterion=nn.CrossEntropyLoss(),
    optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
    loaders=loaders,
    callbacks=[dl.BatchMetricCallback(metrics.AccuracyMetric(depths), "logits", "targets")],
    trial=trial,
)
"""


def test_a_trial_gives_its_own_hparams_and_a_metric_is_made_in_the_call(migrate, verify):
    words = write_script(UNPRUNED, "21.12")
    assert "free of bridge" in migrate(words, "--unchecked").stdout
    assert "`depths == [1, 2]`" in Path("new/MIGRATION.md").read_text()
    done = verify(words, "--", "--patience", "3")
    assert done.returncode == 0, done.stdout + done.stderr
