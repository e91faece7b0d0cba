"""Values stay on the device between reads. With no GPU to wait for, the reads are counted."""

import contextlib
import copy
import json
import pickle

import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from bridge.settings import trainer_options
from tests import each_generation as generations
from tests.each_generation import every_generation, module

pytestmark = pytest.mark.usefixtures("folder")
READS = {"item", "tolist", "numpy", "cpu", "__float__", "__int__", "__bool__", "__index__"}


def is_on_host(tensor):
    """What has been read comes back by way of NumPy, whose memory torch cannot resize."""
    return hasattr(tensor, "from_host") or not tensor.untyped_storage().resizable()


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [it for item in value for it in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class CountingReads(TorchFunctionMode):
    count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        inputs = tensors_in(args)
        on_host = inputs and all(map(is_on_host, inputs))
        result = func(*args, **(kwargs or {}))
        if not on_host:
            self.count += getattr(func, "__name__", "") in READS
        for tensor in tensors_in(result) if on_host else ():
            tensor.from_host = True
        return result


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


def reads_in_500_steps(generation, make_callbacks, targets="labels", **options):
    counts = []
    for steps in (100, 600):
        given = arguments(steps, targets)
        with CountingReads() as reads:
            callbacks = make_callbacks(module(generation))
            generations.train(generation, given, callbacks=callbacks, logdir="logs", **options)
        counts.append(reads.count)
    return counts[1] - counts[0]


def accuracy(dl):
    keys = ("logits", "targets") if hasattr(dl, "FunctionalMetricCallback") else ()
    return dl.AccuracyCallback(*keys, num_classes=3)


@every_generation
def test_loss_accuracy_logs_and_the_bar_share_one_read_in_50_steps(generation):
    def callbacks(dl):
        return [accuracy(dl), generations.callback(generation, 500, on_batch_end=lambda _: None)]

    with trainer_options(lambda: {"logger": CSVLogger("lightning")}):
        assert reads_in_500_steps(generation, callbacks, verbose=True) == 10


KEYS = {"input_key": "logits", "target_key": "targets"}
CLIP = {"grad_clip_fn": nn.utils.clip_grad_norm_, "grad_clip_params": {"max_norm": 1}}


@pytest.mark.parametrize(
    ("generation", "name", "options", "targets"),
    [
        (19, "DiceCallback", {}, "masks"),
        (19, "IouCallback", {}, "masks"),
        (19, "AUCCallback", {"num_classes": 3}, "labels"),
        (19, "PrecisionRecallF1ScoreCallback", {"num_classes": 3}, "masks"),
        (19, "AccuracyCallback", {"threshold": 0.5, "activation": "Sigmoid"}, "masks"),
        (20, "DiceCallback", {"per_class": True}, "masks"),
        (20, "AUCCallback", {}, "masks"),
        (21, "OptimizerCallback", {"metric_key": "loss", **CLIP}, "labels"),
        (21, "PrecisionRecallF1SupportCallback", {**KEYS, "num_classes": 3}, "labels"),
        (21, "IOUCallback", KEYS, "masks"),
        (22, "PrecisionRecallF1SupportCallback", KEYS, "labels"),
        (22, "MultilabelPrecisionRecallF1SupportCallback", KEYS, "masks"),
        (22, "MultilabelAccuracyCallback", KEYS, "masks"),
        (22, "DiceCallback", KEYS, "masks"),
        (22, "AUCCallback", KEYS, "labels"),
        (22, "BackwardCallback", {"metric_key": "loss", "log_gradient": True, **CLIP}, "labels"),
    ],
)
def test_other_built_ins_join_that_read(generation, name, options, targets):
    assert reads_in_500_steps(generation, lambda dl: [getattr(dl, name)(**options)], targets) == 10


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
def test_code_that_asks_gets_a_plain_number_in_whatever_way_it_asks(generation):
    name = "accuracy01"
    ways = [
        lambda it: it[name],
        lambda it: it.get(name),
        lambda it: dict(it)[name],
        lambda it: {**it}[name],
        lambda it: ({} | it)[name],
        lambda it: (it | {})[name],
        lambda it: dict(it.items())[name],
        lambda it: list(it.values())[list(it).index(name)],
        lambda it: it.copy()[name],
        lambda it: copy.copy(it)[name],
        lambda it: it.setdefault(name, None),
        lambda it: json.loads(json.dumps(it, default=Tensor.item))[name],
        lambda it: pickle.loads(pickle.dumps(it))[name],
        lambda it: (lambda **named: named[name])(**it),
    ]
    seen = []

    def ask(runner):
        seen.append(ways[len(seen) % len(ways)](metrics_of(generation, runner)))

    callbacks = [
        accuracy(module(generation)),
        generations.callback(generation, 500, on_batch_end=ask),
    ]
    generations.train(generation, arguments(len(ways)), callbacks=callbacks)
    assert {type(it) for it in seen} == {float}
    assert seen[:-1] == accuracies_by_hand(len(ways), 100 if generation == 19 else 1)


@pytest.mark.parametrize("generation", [21, 22])
def test_a_metric_that_code_has_got_hold_of_is_never_behind(generation):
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


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@every_generation
def test_a_gpu_is_waited_for_once_in_50_steps(generation):
    counts = []
    for steps in (100, 600):
        given = arguments(steps)
        given["loaders"] = {
            k: [(x.cuda(), y.cuda()) for x, y in it] for k, it in given["loaders"].items()
        }
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning) as caught:
                generations.train(generation, given, callbacks=[accuracy(module(generation))])
        finally:
            torch.cuda.set_sync_debug_mode("default")
        counts.append(sum("synchronizing" in str(it.message) for it in caught))
    assert counts[1] - counts[0] <= 10
