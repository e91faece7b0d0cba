"""Every argument of Lightning's Trainer and every stock callback works, or is refused by name.

Each check's docstring is its row in `docs/trainer.md`. `make docs` writes the tables.
"""

import csv
import inspect
import time
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.tuner import Tuner
from torch import nn

from bridge.errors import UnsupportedError
from tests.each_generation import callback, module
from tests.parts import assert_same, make_loaders, make_model, training, worsening_loaders
from tests.runtime.wrapping import own_runner, plain_training, trainer, wrapped

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/trainer.md"
ARGUMENTS, CALLBACKS = {}, {}
pytestmark = pytest.mark.usefixtures("folder")


def covers(table, names):
    return lambda check: table.setdefault(names, check)


def fit(arguments=None, **options):
    fitter = trainer(**{"max_epochs": 1} | options)
    fitter.fit(wrapped(22, arguments))
    return fitter


def assert_refused(name, **options):
    arguments = training()
    with pytest.raises(UnsupportedError, match=name):
        fit(arguments, **options)
    assert_same(arguments["model"], make_model().state_dict())


def assert_tested_in(file, test):
    """For what takes a file of its own, or several processes."""
    assert f"def {test}(" in (ROOT / "tests" / file).read_text()


def logged(**options):
    """The rows of a CSVLogger."""
    logger = CSVLogger(".")
    fit(logger=logger, **options)
    with open(Path(logger.log_dir, "metrics.csv")) as file:
        return [{name: cell for name, cell in row.items() if cell} for row in csv.DictReader(file)]


def counting(hook):
    calls = []
    return calls, callbacks.LambdaCallback(**{hook: lambda *args, **_: calls.append(args[2:])})


# Arguments


@covers(ARGUMENTS, "accelerator devices num_nodes strategy sync_batchnorm")
def check_hardware():
    """Work: see [Scaling](scaling.md). Strategies other than one device and DDP are refused."""
    assert_tested_in(
        "scaling/test_ranks.py", "test_a_wrapped_runner_is_right_under_the_stock_strategies"
    )
    assert_tested_in("model_utils/test_runs.py", "test_syncbn_converts_the_runners_own_layers")
    assert_tested_in("scaling/test_ranks.py", "test_two_nodes_started_by_torchrun")


@covers(ARGUMENTS, "use_distributed_sampler")
def check_distributed_sampler():
    """`False` is refused on several ranks. A loader that is split by rank is left alone anyway."""
    fitter = trainer(devices=2, strategy=DDPStrategy(), use_distributed_sampler=False)
    (refused := wrapped(22)).trainer = fitter
    with pytest.raises(UnsupportedError, match="use_distributed_sampler"):
        refused.configure_callbacks()


@covers(ARGUMENTS, "precision")
def check_precision():
    """`32-true`, `16-mixed` and `bf16-mixed` work. The others are refused."""
    arguments, types = training(), set()
    arguments["model"][0].register_forward_hook(lambda *call: types.add(call[2].dtype))
    fit(arguments, precision="bf16-mixed")
    assert types == {torch.bfloat16}
    assert_refused("precision", precision="64-true")


@covers(ARGUMENTS, "plugins")
def check_plugins():
    """Work. A `CheckpointIO` writes the runner's checkpoints too."""
    written = []
    recording = {"save_checkpoint": lambda self, checkpoint, path, **_: written.append(path)}
    fit(training(logdir="logs"), plugins=[type("Recording", (TorchCheckpointIO,), recording)()])
    assert "logs/checkpoints/model.last.pth" in written


@covers(ARGUMENTS, "gradient_clip_val gradient_clip_algorithm accumulate_grad_batches")
def check_gradients():
    """Work: see [Clipping and accumulation](#clipping-and-accumulation)."""
    options = {"gradient_clip_val": 0.01, "gradient_clip_algorithm": "value"}
    fit(arguments := training(), accumulate_grad_batches=2, **options)
    expected = plain_training(
        22, training(), 1, 2, lambda each: nn.utils.clip_grad_value_(each, 0.01)
    )
    assert_same(arguments["model"], expected[-1])


@covers(ARGUMENTS, "max_epochs max_steps max_time")
def check_maximum():
    """Work: see [Length and validation](#length-and-validation)."""
    assert fit(max_epochs=2).global_step == 10
    assert fit(max_epochs=2, max_steps=7).global_step == 7
    assert fit(max_epochs=2, max_time={"seconds": 0}).global_step < 10


@covers(ARGUMENTS, "min_epochs min_steps")
def check_minimum():
    """Work, and hold back the runner's own early stop too."""
    for least in ({"min_epochs": 3}, {"min_steps": 12}):
        stop = callback(22, on_epoch_end=lambda runner: setattr(runner, "need_early_stop", True))
        assert fit(training(callbacks=[stop]), max_epochs=9, **least).current_epoch == 3


@covers(ARGUMENTS, "val_check_interval check_val_every_n_epoch")
def check_validation():
    """Work: see [Length and validation](#length-and-validation). A duration is refused."""
    calls, watch = counting("on_validation_end")
    fit(max_epochs=4, val_check_interval=0.5, check_val_every_n_epoch=2, callbacks=[watch])
    assert len(calls) == 4
    assert_refused("val_check_interval", val_check_interval="00:00:10:00")


@covers(ARGUMENTS, "limit_train_batches limit_val_batches limit_test_batches limit_predict_batches")
def check_limits():
    """Work, and count over all loaders of their loop."""
    for loop, hook in (("train",) * 2, ("val", "validation"), ("test",) * 2, ("predict",) * 2):
        (calls, watch), loader = counting(f"on_{hook}_batch_end"), make_loaders()["valid"]
        fitter = fit(callbacks=[watch], **{f"limit_{loop}_batches": 1})
        fitter.test(fitter.lightning_module, loader, verbose=False)
        fitter.predict(fitter.lightning_module, loader)
        assert len(calls) == 1


@covers(ARGUMENTS, "fast_dev_run")
def check_fast_dev_run():
    """Works. The runner's own logs and checkpoints are still written."""
    assert fit(training(logdir="logs"), max_epochs=5, fast_dev_run=2).global_step == 2
    assert Path("logs/checkpoints/model.last.pth").exists()


@covers(ARGUMENTS, "overfit_batches")
def check_overfit():
    """Refused. Use the runner's `overfit`."""
    assert_refused("overfit_batches", overfit_batches=1)


@covers(ARGUMENTS, "num_sanity_val_steps")
def check_sanity():
    """Refused, since callbacks would count it as a validation. The default, 2, runs none."""
    assert_refused("num_sanity_val_steps", num_sanity_val_steps=1)
    calls, watch = counting("on_validation_start")
    assert fit(callbacks=[watch]).num_sanity_val_steps == 2 and len(calls) == 1


@covers(ARGUMENTS, "reload_dataloaders_every_n_epochs")
def check_reloading():
    """Refused. A runner's callback may swap its loaders as an epoch starts."""
    assert_refused("reload_dataloaders_every_n_epochs", reload_dataloaders_every_n_epochs=1)


@covers(ARGUMENTS, "logger log_every_n_steps enable_autolog_hparams")
def check_logging():
    """Work. A batch's metrics are named as in `train/loss/batch`."""
    rows = logged(log_every_n_steps=2)
    assert [row["step"] for row in rows if "train/loss/batch" in row] == ["1", "3"]
    for is_enabled in (True, False):
        logger = CSVLogger(".")
        fit(training(hparams={"depth": 3}), logger=logger, enable_autolog_hparams=is_enabled)
        page = Path(logger.log_dir, "hparams.yaml")
        assert (page.exists() and "depth: 3" in page.read_text()) == is_enabled


@covers(ARGUMENTS, "enable_checkpointing default_root_dir")
def check_checkpointing():
    """Work. They are about Lightning's checkpoints, not the runner's."""
    fit(enable_checkpointing=True, default_root_dir="root")
    assert [path.name for path in Path("root").rglob("*.ckpt")] == ["epoch=0-step=5.ckpt"]


@covers(ARGUMENTS, "model_registry")
def check_registry():
    """Refused, since Lightning may ignore it. Pass the callback of `litmodels` instead."""
    assert_refused("model_registry", enable_checkpointing=True, model_registry="team/model")


@covers(ARGUMENTS, "callbacks enable_progress_bar enable_model_summary barebones")
def check_parts(capsys):
    """Work."""
    fit(enable_progress_bar=True, enable_model_summary=True)
    shown = capsys.readouterr().out
    assert "5/5" in shown and "Sequential" in shown
    (calls, watch), arguments = counting("on_train_batch_end"), training()
    lightning.Trainer(max_epochs=1, barebones=True, callbacks=[watch]).fit(wrapped(22, arguments))
    assert len(calls) == 5 and "5/5" not in capsys.readouterr().out
    assert_same(arguments["model"], plain_training(22, training(), 1)[-1])


@covers(ARGUMENTS, "deterministic benchmark")
def check_algorithms(monkeypatch):
    """Work."""
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")
    flags = torch.are_deterministic_algorithms_enabled, lambda: torch.backends.cudnn.benchmark
    try:
        for name, flag in zip(("deterministic", "benchmark"), flags, strict=True):
            seen = set()
            watch = callback(22, on_batch_end=lambda _, seen=seen, flag=flag: seen.add(flag()))
            fit(training(callbacks=[watch]), **{name: True})
            assert seen == {True}
    finally:
        torch.use_deterministic_algorithms(False)


@covers(ARGUMENTS, "inference_mode")
def check_inference_mode():
    """With either value a runner evaluates under `no_grad`, and may turn gradients on again."""

    def input_gradient(runner):
        with torch.enable_grad():
            features = torch.ones(1, 4, requires_grad=True)
            seen.append(torch.autograd.grad(runner.model(features).sum(), features))

    for mode in (True, False):
        seen, probing = [], callback(22, on_batch_end=input_gradient)
        trainer(inference_mode=mode).validate(wrapped(22, training(callbacks=[probing])))
        assert len(seen) == 2


@covers(ARGUMENTS, "profiler")
def check_profiler():
    """Works."""
    actions = fit(profiler="simple").profiler.recorded_durations
    assert [len(times) for name, times in actions.items() if name.endswith(".training_step")] == [5]


@covers(ARGUMENTS, "detect_anomaly")
def check_anomaly():
    """Works."""
    runner = own_runner(22, lambda model, optimizer, loss: (0 * loss).sqrt().mul(0).backward())
    with pytest.raises(RuntimeError, match="returned nan"):
        trainer(max_epochs=1, detect_anomaly=True).fit(wrapped(22, runner=runner))


# Callbacks


@covers(CALLBACKS, "Callback LambdaCallback")
def check_hooks():
    """Work. They get each batch as its loader gave it, and `{"loss": ...}` as outputs."""
    calls, watch = counting("on_train_batch_end")
    fit(callbacks=[watch])
    assert [(set(outputs), len(batch[0]), index) for outputs, batch, index in calls] == [
        ({"loss"}, 8, index) for index in range(5)
    ]


@covers(CALLBACKS, "Checkpoint ModelCheckpoint EarlyStopping")
def check_monitors():
    """Work. They sit out an epoch without the loader that they monitor, whoever left it out."""
    saver = callbacks.ModelCheckpoint(monitor="valid/loss")
    listed = [saver, callbacks.EarlyStopping("valid/loss", patience=1)]
    options = {"check_val_every_n_epoch": 2, "enable_checkpointing": True, "max_epochs": 9}
    assert (
        fit(training(loaders=worsening_loaders()), callbacks=listed, **options).current_epoch == 4
    )
    assert saver.best_model_path.endswith("epoch=1-step=10.ckpt")


@covers(CALLBACKS, "OnExceptionCheckpoint")
def check_rescue():
    """Works. From the middle of an epoch its file gives weights, but is no `ckpt_path`."""
    arguments = training(callbacks=[callback(22, 100, on_batch_end=lambda _: 1 / 0)])
    with pytest.raises(ZeroDivisionError):
        fit(arguments, enable_checkpointing=True, callbacks=[callbacks.OnExceptionCheckpoint(".")])
    saved = torch.load("on_exception.ckpt")["state_dict"]
    assert torch.equal(saved["model.0.weight"], arguments["model"][0].weight)


@covers(CALLBACKS, "Timer")
def check_timer():
    """Works."""
    timer, started = callbacks.Timer({"seconds": 0}, interval="epoch"), time.monotonic()
    assert fit(max_epochs=3, callbacks=[timer]).current_epoch <= 1
    assert 0 <= timer.time_elapsed("train") <= time.monotonic() - started


@covers(CALLBACKS, "LearningRateMonitor DeviceStatsMonitor ThroughputMonitor")
def check_monitoring():
    """Work."""
    arguments = training()
    arguments["scheduler"] = torch.optim.lr_scheduler.StepLR(arguments["optimizer"], 1, 0.5)
    listed = [
        callbacks.LearningRateMonitor("epoch"),
        callbacks.DeviceStatsMonitor(),
        callbacks.ThroughputMonitor(lambda batch: len(batch[0])),
    ]
    rows = logged(arguments=arguments, max_epochs=2, log_every_n_steps=1, callbacks=listed)
    assert [row["lr-SGD"] for row in rows if "lr-SGD" in row] == ["0.2", "0.1"]
    assert any("cpu_percent" in name for row in rows for name in row)
    assert [row["train/samples"] for row in rows if "train/samples" in row][-1] == "80"


@covers(CALLBACKS, "SpikeDetection")
def check_spikes():
    """Works."""
    loaders = worsening_loaders()
    loaders["train"].dataset.tensors[0][32:] *= 1000
    detection = callbacks.SpikeDetection(window=2, warmup=2, atol=1.0)
    with pytest.raises(Exception, match="spike detected in batch 4"):
        fit(training(model=nn.Linear(4, 3), lr=0.0, loaders=loaders), callbacks=[detection])


@covers(CALLBACKS, "ProgressBar TQDMProgressBar RichProgressBar ModelSummary RichModelSummary")
def check_console(capsys):
    """Work."""
    pairs = ("TQDMProgressBar", "ModelSummary"), ("RichProgressBar", "RichModelSummary")
    for names in pairs:
        listed = [getattr(callbacks, name)() for name in names]
        fitter = fit(
            max_epochs=2, check_val_every_n_epoch=2, enable_progress_bar=True, callbacks=listed
        )
        shown = capsys.readouterr().out
        assert "5/5" in shown and "loss" in shown
        assert (
            lightning.pytorch.utilities.model_summary.summarize(
                fitter.lightning_module
            ).total_parameters
            == 67
        )


@covers(CALLBACKS, "BasePredictionWriter")
def check_writer():
    """Works."""

    class Writer(callbacks.BasePredictionWriter):
        def write_on_batch_end(self, trainer, module, prediction, batch_indices, *_):
            written.append((len(prediction["logits"]), batch_indices))

    written = []
    trainer(callbacks=[Writer("batch")]).predict(wrapped(22), make_loaders()["valid"])
    assert written == [(8, list(range(8))), (4, list(range(8, 12)))]


@covers(CALLBACKS, "BaseFinetuning BackboneFinetuning")
def check_finetuning():
    """Work on a `model` given to `wrap`, whose `backbone` is the module's."""
    model, changed = nn.Sequential(), []
    model.backbone, model.head = nn.Linear(4, 4), nn.Linear(4, 3)
    first = model.backbone.weight.detach().clone()
    watch = callback(
        22, on_epoch_end=lambda _: changed.append(not torch.equal(model.backbone.weight, first))
    )
    optimizer = torch.optim.SGD(model.head.parameters(), 0.1)
    arguments = training(model=model, optimizer=optimizer, callbacks=[watch])
    fit(arguments, max_epochs=2, callbacks=[callbacks.BackboneFinetuning(1)])
    assert changed == [False, True]


@covers(CALLBACKS, "ModelPruning")
def check_pruning():
    """Works on a `model` given to `wrap`."""
    pruning = callbacks.ModelPruning("l1_unstructured", parameter_names=["weight"], amount=0.5)
    fit(arguments := training(), callbacks=[pruning])
    assert sum((arguments["model"][index].weight == 0).sum() for index in (0, 3)) == (32 + 24) // 2


@covers(CALLBACKS, "WeightAveraging EMAWeightAveraging")
def check_averaging():
    """Work on a `model` given to `wrap`. The runner's own checkpoints hold raw weights."""
    for averaging in (callbacks.WeightAveraging(), callbacks.EMAWeightAveraging(decay=0.5)):
        steps, plain = [], training()
        weight = plain["model"][0].weight
        plain["optimizer"].register_step_post_hook(
            lambda *_, steps=steps, weight=weight: steps.append(weight.detach().clone())
        )
        plain_training(22, plain, 1)
        is_even = type(averaging) is callbacks.WeightAveraging
        shares = [0.2] * 5 if is_even else [1 / 16, 1 / 16, 1 / 8, 1 / 4, 1 / 2]
        fit(arguments := training(), callbacks=[averaging])
        expected = sum(share * step for share, step in zip(shares, steps, strict=True))
        torch.testing.assert_close(arguments["model"][0].weight.detach(), expected)
    best = {"valid_loader": "valid", "valid_metric": "loss", "load_best_on_end": True}
    with pytest.raises(UnsupportedError, match="load_best_on_end"):
        fit(training(logdir="logs", **best), callbacks=[callbacks.WeightAveraging()])


@covers(CALLBACKS, "StochasticWeightAveraging")
def check_swa():
    """Refused, since the schedulers are the runner's. Use `WeightAveraging`."""
    swa = callbacks.StochasticWeightAveraging(0.1)
    assert_refused("StochasticWeightAveraging", callbacks=[swa])


@covers(CALLBACKS, "GradientAccumulationScheduler")
def check_accumulation_scheduler():
    """Refused. Use `accumulate_grad_batches`."""
    scheduler = callbacks.GradientAccumulationScheduler({0: 2})
    assert_refused("GradientAccumulationScheduler", callbacks=[scheduler])


@covers(CALLBACKS, "LearningRateFinder BatchSizeFinder")
def check_tuning():
    """Refused, as are `Tuner.lr_find` and `scale_batch_size`. Catalyst has an `LRFinder`."""
    assert_refused("LearningRateFinder", callbacks=[callbacks.LearningRateFinder()])
    assert_refused("BatchSizeFinder", callbacks=[callbacks.BatchSizeFinder()])
    fitter, tuned = trainer(max_epochs=1), wrapped(22, arguments := training())
    for name in ("lr_find", "scale_batch_size"):
        with pytest.raises(UnsupportedError, match=name):
            getattr(Tuner(fitter), name)(tuned)
    fitter.fit(tuned)
    assert_same(arguments["model"], plain_training(22, training(), 1)[-1])


@pytest.mark.parametrize("check", [*ARGUMENTS.values(), *CALLBACKS.values()])
def test_it_does_what_its_row_says(check, request):
    check(*map(request.getfixturevalue, inspect.signature(check).parameters))


def test_a_callback_that_needs_the_model_early_is_refused_for_a_runner_that_builds_it():
    parts = {"get_loaders": lambda _: make_loaders(), "get_model": lambda _: make_model()}
    runner = type("Building", (module(22).SupervisedRunner,), parts)()
    with pytest.raises(UnsupportedError, match="ModelPruning cannot reach"):
        trainer(callbacks=[callbacks.ModelPruning("l1_unstructured")]).fit(wrapped(22, {}, runner))


def test_none_is_left_out():
    assert sorted(" ".join(ARGUMENTS).split()) == sorted(
        inspect.signature(lightning.Trainer).parameters
    )
    assert sorted(" ".join(CALLBACKS).split()) == sorted(callbacks.__all__)


def page():
    def table(heading, checks):
        rows = (
            f"| `{'`, `'.join(names.split())}` | {check.__doc__} |\n"
            for names, check in checks.items()
        )
        return f"## {heading}\n\n| Name | With a runner |\n| --- | --- |\n{''.join(rows)}"

    prose = PAGE.read_text().partition("## Arguments\n")[0]
    return f"{prose}{table('Arguments', ARGUMENTS)}\n{table('Callbacks', CALLBACKS)}"


def test_the_docs_have_these_tables():
    assert PAGE.read_text() == page(), "run `make docs`"


if __name__ == "__main__":
    PAGE.write_text(page())
