"""What users' code sees of the metrics, and of the steps, while a run is under way."""

import contextlib

import lightning
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import bridge
from bridge.errors import UsageError
from bridge.settings import trainer_options
from tests import each_generation as generations
from tests.each_generation import callback, module
from tests.metrics.test_batch_values import (
    KEYS,
    accuracies_by_hand,
    accuracy,
    arguments,
    metrics_of,
)

pytestmark = pytest.mark.usefixtures("folder")
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def curve(folder, tag="accuracy01/batch"):
    return [it.value for it in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def train_without_steps(generation, callbacks, steps=4, targets="labels"):
    """Returns the batches' logits and targets too, which no step has changed."""
    given = arguments(steps, targets)
    given["optimizer"].param_groups[0]["lr"] = 0.0
    runner = generations.train(generation, given, callbacks=callbacks)
    return runner, [(given["model"](x).detach(), y) for x, y in given["loaders"]["train"]]


@pytest.mark.parametrize("generation", [19, 20])
def test_a_writer_of_the_users_gets_the_chosen_metrics(generation):
    dl = module(generation)
    logger = dl.TensorboardLogger(metric_names=["accuracy01"])
    with SummaryWriter("own") as writer:
        swap = callback(generation, 1, on_batch_start=lambda _: logger.loggers.update(train=writer))
        callbacks = [accuracy(dl), logger, swap]
        generations.train(generation, arguments(3), callbacks=callbacks, logdir="logs")
    assert curve("own") == accuracies_by_hand(3, 100 if generation == 19 else 1)


def test_a_writer_that_is_closed_in_a_batch_has_all_its_points():
    logger, seen = module(19).TensorboardLogger(), []

    def close(state):
        if state.loader_name == "train" and len(seen) < 1:
            logger.loggers["train"].close()
            seen.append(curve("logs/train_log"))

    callbacks = [accuracy(module(19)), logger]
    callbacks.append(callback(19, 1, on_batch_start=lambda it: it.step > 2 and close(it)))
    given = arguments(3)
    loader = torch.utils.data.DataLoader(given["loaders"]["train"], 1, collate_fn=lambda it: it[0])
    given["loaders"]["train"] = loader
    generations.train(19, given, callbacks=callbacks, logdir="logs")
    assert seen == [accuracies_by_hand(3, 100)[:2]]


@pytest.mark.parametrize("generation", [19, 20])
def test_batch_metrics_can_be_saved_as_a_dict_can(generation):
    seen = []

    def save(runner):
        metrics = metrics_of(generation, runner)
        torch.save(metrics, "metrics.pth")
        texts = (yaml.safe_dump(metrics), yaml.dump(metrics))
        seen.append(
            [it["accuracy01"] for it in (torch.load("metrics.pth"), *map(yaml.safe_load, texts))]
        )

    callbacks = [accuracy(module(generation)), callback(generation, 500, on_batch_end=save)]
    generations.train(generation, arguments(1), callbacks=callbacks)
    assert seen[0] == 3 * accuracies_by_hand(1, 100 if generation == 19 else 1)


def test_a_complaint_about_the_data_comes_at_its_own_batch():
    dl, given, started = module(22), arguments(3, "masks"), []
    given["loaders"]["train"][1][1].mul_(0.5)
    count = callback(22, on_batch_start=lambda runner: started.append(runner.loader_batch_step))
    with pytest.raises(UsageError, match="all 0 or 1"):
        generations.train(22, given, callbacks=[dl.MultilabelAccuracyCallback(**KEYS), count])
    assert started == [1, 2]


@pytest.mark.parametrize(
    ("generation", "name", "options"),
    [
        (19, "AUCCallback", {"num_classes": 3}),
        (20, "AUCCallback", {}),
        (21, "AUCCallback", KEYS),
        (22, "AUCCallback", KEYS),
        (22, "DiceCallback", KEYS),
    ],
)
def test_code_may_fire_a_loaders_events_inside_a_batch(generation, name, options):
    """As a callback does that validates every so many steps."""
    kind, inside, after = getattr(module(generation), name), [], []
    inner = kind(**options)

    def published(it):
        values = it.metrics.epoch_values[it.loader_name] if generation == 19 else it.loader_metrics
        return {
            key: float(value) for key, value in values.items() if key.startswith(("auc", "dice"))
        }

    def evaluate(runner):
        inner.on_batch_end(runner)  # what the reset must forget
        for event in ("on_loader_start", "on_batch_end", "on_loader_end"):
            getattr(inner, event)(runner)
        inside.append(published(runner))

    def start(runner):
        inner.on_loader_start(runner)

    hooks = callback(generation, 500, on_loader_start=start, on_batch_end=evaluate)
    train_without_steps(generation, [hooks], 1, "masks")
    note = callback(generation, 500, on_loader_end=lambda it: after.append(published(it)))
    train_without_steps(generation, [kind(**options), note], 1, "masks")
    assert inside[0] == after[0] and inside[0]


@pytest.mark.parametrize(
    ("generation", "make", "count"),
    [
        (19, lambda dl: dl.AUCCallback(num_classes=3), lambda it: len(it.meters[0].scores)),
        (20, lambda dl: dl.AUCCallback(), lambda it: sum(map(len, it.output["_data"]))),
    ],
)
def test_what_a_callback_has_collected_is_up_to_date(generation, make, count):
    collector, seen = make(module(generation)), []
    watch = callback(generation, 500, on_batch_end=lambda _: seen.append(count(collector)))
    train_without_steps(generation, [collector, watch], 3, "masks")
    assert seen == [8, 16, 24, 8]


def test_meters_that_were_given_to_a_callback_are_up_to_date():
    meters = [module(19, "utils").meters.AUCMeter() for _ in range(3)]
    collector, seen = module(20).MeterMetricsCallback(["auc"], meters, num_classes=3), []
    watch = callback(20, 500, on_batch_end=lambda _: seen.append(len(meters[0].scores)))
    train_without_steps(20, [collector, watch], 3, "masks")
    assert seen == [8, 16, 24, 8]


@pytest.mark.parametrize("generation", [21, 22])
def test_a_metric_that_was_put_into_a_callback_is_up_to_date(generation):
    host, own, seen = accuracy(module(generation)), accuracy(module(generation)).metric, []
    host.metric, host._metric_update_method = own, own.update_key_value
    watch = callback(generation, 500, on_batch_end=lambda _: seen.append(own.metrics[0].n))
    generations.train(generation, arguments(3), callbacks=[host, watch])
    assert seen == [1, 2, 3, 1]


def test_a_callbacks_metric_function_gives_plain_numbers():
    dice, seen = module(20).DiceCallback(), []

    def ask(runner):
        seen.extend(dice.metric_fn(runner.output["logits"], runner.input["targets"]).values())

    train_without_steps(20, [dice, callback(20, 500, on_batch_end=ask)], 2, "masks")
    assert {type(it) for it in seen} == {float}


def test_a_tensor_among_the_batch_values_counts_as_it_was():
    counter = torch.zeros(())

    def count(state):
        state.metrics.batch_values["count"] = counter.add_(1)

    runner, _ = train_without_steps(19, [callback(19, on_batch_end=count)])
    assert runner.state.metrics.epoch_values["train"]["count"] == 2.5


def test_batch_values_that_code_has_replaced_hold_plain_numbers():
    seen = []

    def replace(state):
        seen.append({})
        state.metrics._batch_values = seen[-1]

    callbacks = [callback(19, on_batch_start=replace), accuracy(module(19))]
    generations.train(19, arguments(3), callbacks=callbacks)
    assert [it["accuracy01"] for it in seen[:3]] == accuracies_by_hand(3, 100)


def test_precision_and_recall_take_arrays():
    def as_arrays(runner):
        runner.batch["scores"] = runner.batch["logits"].detach().numpy()

    scores = module(22).PrecisionRecallF1SupportCallback("scores", "targets", num_classes=3)
    runner, batches = train_without_steps(22, [callback(22, on_batch_end=as_arrays), scores])
    hits = torch.cat([logits.argmax(1) == labels for logits, labels in batches])
    found = runner.epoch_metrics["train"]["precision/_micro"]
    assert found == pytest.approx(hits.float().mean().item(), abs=1e-4)


def test_a_half_precision_metric_is_read_under_bfloat16():
    half = generations.metric_callback(22, "half", lambda *_: torch.tensor(0.5).half())
    with trainer_options(lambda: {"precision": "bf16-mixed"}):
        runner = generations.train(22, arguments(60), callbacks=[half])
    assert runner.epoch_metrics["train"]["half"] == 0.5


@pytest.mark.parametrize("fails", [False, True])
def test_gradients_are_left_on_whatever_a_loader_or_a_failing_batch_did(fails):
    given = arguments(3)
    batches = given["loaders"]["train"]

    class Loader(list):
        def __iter__(self):
            for batch in batches:
                torch.set_grad_enabled(fails)
                yield batch

    def fail(_):
        if fails:
            torch.set_grad_enabled(False)
            raise RuntimeError

    given["loaders"]["train"] = Loader(batches)
    with torch.enable_grad():
        with pytest.raises(RuntimeError) if fails else contextlib.nullcontext():
            generations.train(22, given, callbacks=[callback(22, 500, on_batch_end=fail)])
        assert torch.is_grad_enabled()


def test_a_loader_that_outruns_its_length_trains_alike_with_and_without_a_listener():
    class Modest(list):
        def __len__(self):
            return 5

    weights = []
    for listeners in ([], [lightning.Callback()]):
        given = arguments(8)
        given["loaders"]["train"] = Modest(given["loaders"]["train"])
        with trainer_options(lambda it=listeners: {"callbacks": it, "max_steps": 7}):
            generations.train(22, given, num_epochs=2)
        weights.append(given["model"].weight)
    assert torch.equal(*weights)


def test_a_lightning_callback_that_changes_the_output_leaves_the_metrics_alone():
    class Zeroing(lightning.Callback):
        def on_train_batch_end(self, trainer, _, outputs, *__):
            outputs["loss"].zero_()

    losses = []
    for listeners in ([], [Zeroing()]):
        with trainer_options(lambda it=listeners: {"callbacks": it}):
            runner = generations.train(20, arguments(3))
        losses.append(runner.epoch_metrics["train_loss"])
    assert losses[0] == losses[1]


def test_only_the_steps_of_training_batches_count_as_lightnings():
    step = callback(22, on_loader_end=lambda runner: runner.optimizer.step())
    wrapped = bridge.wrap(module(22).SupervisedRunner(), **arguments(3), callbacks=[step])
    (trainer := lightning.Trainer(max_epochs=1, **QUIET)).fit(wrapped)
    assert trainer.global_step == 3


def test_a_patch_of_a_built_in_metric_class_is_called(monkeypatch):
    kind, batches = module(22, "metrics").AccuracyMetric, []
    update = kind.update
    monkeypatch.setattr(kind, "update", lambda *args: batches.append(1) or update(*args))
    generations.train(22, arguments(3), callbacks=[accuracy(module(22))])
    assert len(batches) == 4
