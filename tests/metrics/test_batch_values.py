"""`batch_metrics` is a plain dict of the right numbers, and every one of them is logged."""

import contextlib
import json

import pandas
import pytest
import torch
import yaml
from lightning.pytorch import Callback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import Tensor, nn

from bridge.settings import trainer_options
from tests import each_generation as generations
from tests.each_generation import every_generation, module

pytestmark = pytest.mark.usefixtures("folder")


def arguments(steps, targets="labels"):
    torch.manual_seed(0)
    inputs = torch.randn(steps, 8, 4)
    labels = inputs[..., :3].argmax(-1)
    truth = labels if targets == "labels" else nn.functional.one_hot(labels, 3).float()
    batches, model = list(zip(inputs, truth, strict=True)), nn.Linear(4, 3)
    return {
        "model": model,
        "criterion": nn.CrossEntropyLoss(),
        "optimizer": torch.optim.SGD(model.parameters(), 0.1),
        "loaders": {"train": batches, "valid": batches[:1]},
    }


def accuracy(dl):
    keys = ("logits", "targets") if hasattr(dl, "FunctionalMetricCallback") else ()
    return dl.AccuracyCallback(*keys, num_classes=3)


KEYS = {"input_key": "logits", "target_key": "targets"}


def metrics_of(generation, runner):
    return runner.metrics.batch_values if generation == 19 else runner.batch_metrics


def accuracies_by_hand(steps, full_marks):
    given, found = arguments(steps), []
    for inputs, labels in given["loaders"]["train"]:
        logits = given["model"](inputs)
        found.append(full_marks * (logits.argmax(1) == labels).float().mean().item())
        given["criterion"](logits, labels).backward()
        given["optimizer"].step()
        given["optimizer"].zero_grad()
    return found


@every_generation
def test_batch_metrics_are_plain_numbers_that_pandas_and_yaml_write(generation):
    seen = []

    def keep(runner):
        seen.append(metrics_of(generation, runner).copy())
        if generation > 20:  # as in Catalyst, the loss is still the tensor with its graph
            assert isinstance(seen[-1].pop("loss"), Tensor)
        assert isinstance(metrics_of(generation, runner), dict)

    callbacks = [
        accuracy(module(generation)),
        generations.callback(generation, 500, on_batch_end=keep),
    ]
    generations.train(generation, arguments(3), callbacks=callbacks)
    expected = accuracies_by_hand(3, 100 if generation == 19 else 1)
    assert {type(value) for metrics in seen for value in metrics.values()} <= {float, int}
    table = json.loads(pandas.DataFrame(seen).to_json())
    assert list(table["accuracy01"].values())[:3] == expected
    texts = [yaml.safe_dump(dict(metrics)) for metrics in seen[:3]]
    assert [yaml.safe_load(text)["accuracy01"] for text in texts] == expected


@pytest.mark.parametrize("generation", [21, 22])
def test_a_callbacks_metric_is_updated_at_each_batch(generation):
    callback = accuracy(module(generation))
    running, counts = callback.metric.metrics[0], []
    watch = generations.callback(generation, 500, on_batch_end=lambda _: counts.append(running.n))
    generations.train(generation, arguments(4), callbacks=[callback, watch])
    assert counts == [1, 2, 3, 4, 1]


@pytest.mark.parametrize("generation", [19, 22])
def test_a_loss_counts_as_it_was_when_it_was_published(generation):
    seen = []

    def halve(runner):
        loss = runner.loss["loss"] if generation == 19 else runner.batch_metrics["loss"]
        seen.append(loss.item())
        loss /= 2

    callback = generations.callback(generation, 30 if generation == 19 else 15, on_batch_end=halve)
    runner = generations.train(generation, arguments(3), callbacks=[callback], logdir="logs")
    assert generations.valid_metrics(generation, runner)["loss"] == seen[-1]


@pytest.mark.parametrize("fails", [False, True])
def test_every_batch_reaches_tensorboard_also_when_a_run_fails(fails):
    def fail(state):
        if fails and state.step == 70:
            raise RuntimeError

    callbacks = [accuracy(module(19)), generations.callback(19, on_batch_start=fail)]
    given = arguments(120)
    given["loaders"]["train"] = torch.utils.data.DataLoader(
        given["loaders"]["train"], 1, collate_fn=lambda it: it[0]
    )
    with pytest.raises(RuntimeError) if fails else contextlib.nullcontext():
        generations.train(19, given, callbacks=callbacks, logdir="logs")
    points = EventAccumulator("logs/train_log").Reload().Scalars("accuracy01/batch")
    expected = list(enumerate(accuracies_by_hand(120, 100), 1))[: 69 if fails else None]
    assert [(it.step, it.value) for it in points] == expected


@every_generation
def test_a_lightning_callback_hears_of_every_batch_backward_pass_and_step(generation):
    class Listener(Callback):
        events = []  # noqa: RUF012

        def on_after_backward(self, *_):
            self.events.append("backward")

        def on_before_optimizer_step(self, *_):
            self.events.append("step")

        def on_train_batch_end(self, trainer, _, outputs, batch, batch_idx):
            self.events.append((batch_idx, trainer.global_step, outputs["loss"].shape))

    heard, unheard = arguments(60), arguments(60)
    with trainer_options(lambda: {"callbacks": [Listener()]}):
        generations.train(generation, heard)
    generations.train(generation, unheard)
    expected = [it for n in range(60) for it in ("backward", "step", (n, n + 1, ()))]
    assert Listener.events == expected
    assert torch.equal(heard["model"].weight, unheard["model"].weight)
