"""Faults and quirks of Catalyst that span generations, each against a plain loop or a count.

Those of one generation are in its `test_fixes.py`, those of fp16, ranks and step counters in
`tests/scaling`, and odd loaders, batches and optimizers in `tests/runtime/test_odd_parts.py`.
"""

import json
import sys
from pathlib import Path

import pytest
import torch
import yaml
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader, TensorDataset

from tests.each_generation import (
    callback,
    checkpoint_file,
    every_generation,
    metric_callback,
    module,
    train,
)
from tests.parts import assert_same, make_model, plain_loop, rows, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder")


def epochs_until_stop(generation, scores, *callbacks):
    ended = []
    scoring = metric_callback(generation, "score", lambda *_: scores[len(ended)])
    counting = callback(generation, on_epoch_end=ended.append)
    train(generation, training(), num_epochs=len(scores), callbacks=[scoring, counting, *callbacks])
    return len(ended)


@pytest.mark.parametrize(
    ("patience", "minimize", "scores", "epochs"),
    [(1, True, [4, 3, 2, 1], 1), (2, True, [4, 4, 4, 4], 2), (1, False, [4, 4, 4, 4], 4)],
    ids=["the first epoch is bad", "a flat loss stops", "a flat score never does"],
)
def test_the_stopping_epoch_of_19(patience, minimize, scores, epochs):
    stopper = module(19).EarlyStoppingCallback(patience, "score", minimize)
    assert epochs_until_stop(19, scores, stopper) == epochs


@pytest.mark.parametrize(("generation", "is_decoupled"), [(19, True), (20, False)])
def test_weight_decay_is_applied_as_the_release_did_by_default(generation, is_decoupled):
    def arguments(decay):
        given = training(lr=0.2, model=make_model(dropout=0))
        given["loaders"]["train"] = DataLoader(rows(40), 8)
        given["optimizer"].param_groups[0]["weight_decay"] = decay
        return given

    def shrink(model):
        for parameter in model.parameters() if is_decoupled else ():
            parameter.data.add_(parameter.data, alpha=-0.1 * 0.2)

    train(generation, given := arguments(0.1))
    assert_same(given["model"], plain_loop(arguments(0 if is_decoupled else 0.1), 1, shrink)[0])


def test_a_custom_runner_of_20_leaves_the_scheduler_alone_with_a_warning():
    class Own(module(20).Runner):
        def _handle_batch(self, batch):
            self.batch_metrics["loss"] = 1.0

    given = training(lr=0.2)
    scheduler = torch.optim.lr_scheduler.StepLR(given["optimizer"], 1)
    with pytest.warns(UserWarning, match="nothing stepped the StepLR"):
        train(20, given, Own(), scheduler=scheduler, num_epochs=2)
    assert given["optimizer"].param_groups[0]["lr"] == 0.2


def test_gradients_are_there_between_backward_and_step_and_gone_afterwards():
    order, seen, expected = module(22).CallbackOrder, {"between": [], "after": []}, []

    def reader(place):
        def read(runner):
            if runner.is_train_loader:
                gradient = runner.model[0].bias.grad
                seen[place].append(gradient if gradient is None else gradient.tolist())

        return read

    readers = [
        callback(22, order.Backward + 1, on_batch_end=reader("between")),
        callback(22, order.Optimizer + 1, on_batch_end=reader("after")),
    ]
    train(22, training(), callbacks=readers)
    plain_loop(training(), 1, lambda model: expected.append(model[0].bias.grad.tolist()))
    assert seen == {"between": expected, "after": [None] * 5}


@pytest.mark.parametrize("generation", [21, 22])
def test_overfit_counts_the_samples_that_it_serves(generation):
    served, counted = [], []
    watcher = callback(
        generation,
        on_batch_end=lambda runner: served.append(runner.batch["features"]),
        on_loader_end=lambda runner: counted.append(runner.loader_sample_step),
    )
    loaders = dict.fromkeys(["train", "valid"], DataLoader(rows(20), 8))
    train(generation, training(loaders=loaders), overfit=True, callbacks=[watcher])
    assert counted == [24, 24]  # the first batch, three times
    assert all(torch.equal(batch, rows(20).tensors[0][:8]) for batch in served)


@pytest.mark.parametrize("generation", [21, 22])
def test_multilabel_scores_of_logits_are_zero_with_a_warning(generation):
    features, labels = rows(16).tensors
    loader = DataLoader(TensorDataset(features, one_hot(labels, 3).float()), 8)
    given = training(criterion=torch.nn.BCEWithLogitsLoss(), loaders={"valid": loader})
    scores = module(generation).MultilabelPrecisionRecallF1SupportCallback("logits", "targets", 3)
    with pytest.warns(UserWarning, match="not all 0 or 1"):
        runner = train(generation, given, callbacks=[scores])
    assert runner.epoch_metrics["valid"]["f1/_macro"] == 0


@pytest.mark.parametrize("generation", [21, 22])
def test_a_rate_that_is_a_tensor_is_reported_as_it_was_in_its_epoch(generation):
    given = training()
    given["optimizer"] = torch.optim.SGD(given["model"].parameters(), torch.tensor(0.5))
    scheduler = torch.optim.lr_scheduler.StepLR(given["optimizer"], 1, gamma=0.5)
    runner = train(generation, given, scheduler=scheduler)
    assert runner.epoch_metrics["train"]["lr"] == 0.5


@pytest.mark.parametrize(("generation", "group"), [(19, 2), (20, 3), (21, 3), (22, 3)])
def test_accumulation_sums_and_carries_over_the_epochs_end(generation, group):
    def arguments():
        return training(model=make_model(dropout=0), loaders={"train": DataLoader(rows(40), 8)})

    stepper = module(generation).OptimizerCallback(
        *["loss"] * (generation > 20), accumulation_steps=3
    )
    given, plain = arguments(), arguments()
    given["loaders"]["valid"] = DataLoader(rows(8), 8)
    train(generation, given, num_epochs=2, callbacks=[stepper])
    for number, (features, labels) in enumerate([*plain["loaders"]["train"]] * 2, 1):
        plain["criterion"](plain["model"](features), labels).backward()
        if number % group == 0:
            plain["optimizer"].step()
            plain["optimizer"].zero_grad()
    assert_same(given["model"], plain["model"].state_dict())


@pytest.mark.parametrize(
    ("generation", "epochs"),
    [(19, 5), (20, 4), (21, 5), (22, 3)],
    ids=["19 runs five more", "20 repeats the second", "21 starts over", "22 runs the rest"],
)
def test_resuming_a_run_of_two_epochs_with_five(generation, epochs):
    savers = [module(22).CheckpointCallback("logs", mode="runner")] * (generation == 22)
    train(generation, first := training(), num_epochs=2, logdir="logs", callbacks=savers)
    saved = "logs/runner.last.pth" if generation == 22 else "logs/checkpoints/last_full.pth"
    given, biases, ended = training(), [], []
    watcher = callback(
        generation,
        on_batch_start=lambda _: biases.append(given["model"][0].bias.tolist()),
        on_epoch_end=ended.append,
    )
    train(generation, given, num_epochs=5, logdir="again", resume=saved, callbacks=[watcher])
    assert biases[0] == first["model"][0].bias.tolist()
    assert len(ended) == epochs


@pytest.mark.parametrize("release", ["19.11.1", "20.04.1", "20.12"])
def test_the_saved_config_keeps_every_key(command, release):
    stages = {
        "optimizer_params": {"layerwise_params": {"bias": {"lr": 0.1}}},
        "scheduler_params": {"scheduler": "StepLR", "step_size": 1},
        "callbacks_params": {"scheduler": {"callback": "SchedulerCallback"}},
    }
    files = write_project(overlay={"stages": stages})
    done = command("fit", *files, "--catalyst", release)
    assert done.returncode == 0, done.stderr
    saved = dict(leaves(json.loads(Path("logs/configs/_config.json").read_text())))
    for name in files:
        assert dict(leaves(yaml.safe_load(Path(name).read_text()))).items() <= saved.items()


def leaves(value, path=()):
    if not isinstance(value, dict):
        yield path, value
        return
    for key, item in value.items():
        yield from leaves(item, (*path, key))


@every_generation
def test_no_library_that_catalyst_leaned_on_is_needed(python, folder, generation):
    absent = ["accelerate", "hydra_slayer", "safitty", "tensorboardX"]
    Path("script.py").write_text(
        "import sys\n"
        f"sys.modules.update(dict.fromkeys({absent}))\n"
        f"sys.path.append({str(Path(__file__).parents[2])!r})\n"
        "from tests.each_generation import train\n"
        "from tests.parts import training\n"
        f"train({generation}, training(), logdir='logs')\n"
    )
    done = python.run([sys.executable, "script.py"], folder)
    assert done.returncode == 0, done.stderr
    assert checkpoint_file(generation, "best").exists()
