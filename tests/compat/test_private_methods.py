"""Private methods that subclasses call or override, and attributes that they assign."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.each_generation import dl_of, served
from tests.parts import training

pytestmark = pytest.mark.usefixtures("folder", "restore_release")


@pytest.mark.parametrize("release", ["20.03.2", "20.04.2", "20.05.1"])
def test_a_subclass_of_state_is_what_callbacks_get(release):
    dl, seen = dl_of(release), []

    class Counting(served(release, "core.State")):
        def __init__(self, **kwargs):
            self.batches = 0
            super().__init__(**kwargs)

    class Runner(dl.SupervisedRunner):
        _state_fn = Counting

    class Counter(dl.Callback):
        def on_batch_end(self, state):
            state.batches += 1
            seen.append(isinstance(state, dl.State))

    runner = Runner()
    runner.train(**training(), logdir="logs", callbacks=[Counter(1)])
    assert runner.state.batches == 7 and all(seen)
    assert not isinstance(runner, dl.State)


@pytest.mark.parametrize("release", ["20.06", "20.12"])
def test_state_is_later_another_name_of_the_runner(release):
    assert served(release, "core.State") is served(release, "core.IRunner")


@pytest.mark.parametrize(
    ("release", "name"),
    [("20.12", "data.HardClusterSampler"), ("22.04", "contrib.data.HardClusterSampler")],
)
def test_the_steps_of_the_cluster_sampler(release, name):
    class Nearest(served(release, name)):
        def _count_intra_class_distances(self, embeddings, mean_vectors):
            return -super()._count_intra_class_distances(embeddings, mean_vectors)

        def _count_inter_class_distances(self, mean_vectors):
            return -super()._count_inter_class_distances(mean_vectors)

    features = torch.tensor([[0.0], [1], [5], [10], [11], [15], [30], [31], [35]])
    labels = [7, 7, 7, 2, 2, 2, 9, 9, 9]
    triplets = [part.flatten().tolist() for part in Nearest().sample(features, labels)]
    assert triplets == [[12, 2, 32], [11, 1, 31], [32, 32, 2]]
    assert Nearest._get_labels_mask([5, 1, 5]).tolist() == [[0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize("release", ["20.12", "22.04"])
def test_a_samplers_own_shuffle_finds_all_rows(release):
    class Reversing(served(release, "data.MiniEpochSampler")):
        def shuffle(self):
            self.indices = self._indices[: self.end_pointer][::-1]

    sampler = Reversing(4, 2)
    assert [[*sampler] for _ in range(3)] == [[3, 2], [1, 0], [3, 2]]


@pytest.mark.parametrize("release", ["19.11.1", "20.12", "22.04"])
def test_the_formula_of_a_sweep(release):
    class Own(served(release, "dl.callbacks.LRFinder" if release < "20" else "dl.LRFinder")):
        def _calc_lr_log(self):
            return super()._calc_lr_linear() + 1

        def _calc_lr(self):
            raise AssertionError("Catalyst's attribute hid it")

    finder = Own(final_lr=1.0)
    finder.init_lr, finder.lr_step = 0.5, 0.25
    assert [finder.calc_lr(), finder.calc_lr()] == [1.5, 1.75]
    finder._calc_lr = lambda: 9.0
    assert finder.calc_lr() == 9.0


@pytest.mark.parametrize(
    ("release", "home"), [("20.12", "contrib.nn"), ("22.04", "contrib.schedulers")]
)
def test_the_shape_of_one_cycle(release, home):
    class Halving(served(release, f"{home}.OneCycleLRWithWarmup")):
        def _calculate_warmup(self, num_steps, warmup_steps, warmup_fraction):
            return super()._calculate_warmup(num_steps, 2, None)

        def _calculate_lr_momentum(self, warmup_steps, lr_annealing_steps, decay_steps):
            super()._calculate_lr_momentum(warmup_steps, lr_annealing_steps, decay_steps)
            self.learning_rates[warmup_steps:] = 0.5 ** np.arange(lr_annealing_steps)

        def _get_steps_lr_momentum(self, step_num):
            return super()._get_steps_lr_momentum(step_num)[0], 0.25

    optimizer = training()["optimizer"]
    scheduler, rates = Halving(optimizer, num_steps=5, lr_range=(2.0, 0.1)), []
    for _ in range(6):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert rates == [0.2, 2.0, 1.0, 0.5, 0.25, 0.1]
    assert optimizer.param_groups[0]["momentum"] == 0.25


@pytest.mark.parametrize(
    ("release", "home"), [("20.12", "contrib.nn"), ("22.04", "contrib.losses")]
)
def test_the_distance_of_the_triplet_loss(release, home):
    class Euclidean(served(release, f"{home}.TripletLoss")):
        def _pairwise_distances(self, embeddings, squared=False):
            return super()._pairwise_distances(embeddings, squared=False)

    points, labels = torch.tensor([[0.0], [4], [5], [6]]), torch.tensor([0, 0, 1, 1])
    assert Euclidean(margin=1.0)(points, labels) == (0 + 4 + 1 + 0) / 4


@pytest.mark.parametrize("release", ["20.11", "20.12"])
def test_a_step_that_is_assigned_as_the_stage_starts(release):
    dl, steps = dl_of(release), []

    class Noting(dl.OptimizerCallback):
        def on_stage_start(self, runner):
            super().on_stage_start(runner)
            step = self._optimizer_step_fn
            self._optimizer_step_fn = lambda *given: steps.append((len(given), step(*given)))

    arguments = training()
    before = arguments["model"][0].weight.clone()
    dl.SupervisedRunner().train(**arguments, logdir="logs", callbacks=[Noting()])
    assert steps == [(1 if release == "20.11" else 0, None)] * 5
    assert not torch.equal(before, arguments["model"][0].weight)


@pytest.mark.parametrize("release", ["20.12", "21.12", "22.04"])
def test_an_aggregation_that_is_assigned(release):
    dl = dl_of(release)

    class Own(dl.MetricAggregationCallback):
        def aggregation_fn(self, terms):
            raise AssertionError("Catalyst's attribute hid it")

    plain, doubling = Own("same", ["loss"], "sum"), Own("twice", ["loss"], "sum")
    doubling.aggregation_fn = lambda terms: 2 * terms[0]
    runner = dl.SupervisedRunner()
    runner.train(**training(), logdir="logs", callbacks=[plain, doubling])
    metrics = runner.batch_metrics
    assert metrics["twice"] == 2 * metrics["same"] == 2 * metrics["loss"]


@pytest.mark.parametrize("release", ["22.04"])
def test_the_name_that_a_rate_is_logged_under(release):
    dl = dl_of(release)
    stepping, runner = dl.OptimizerCallback("loss"), dl.SupervisedRunner()
    stepping._prefix_lr = "rate"
    runner.train(**training(), callbacks=[stepping])
    assert math.isclose(runner.epoch_metrics["train"]["rate"], 0.2)


@pytest.mark.parametrize("release", ["20.12"])
def test_the_log_file_and_its_format(release):
    dl = dl_of(release)

    class Short(served(release, "callbacks.formatters.TxtMetricsFormatter")):
        def _format_metrics(self, metrics):
            return {"valid": super()._format_metrics(metrics)["valid"].upper()}

    class Elsewhere(dl.ConsoleLogger):
        def _setup_logger(self, logger, logdir):
            super()._setup_logger(logger, ".")
            logger.handlers[-1].setFormatter(Short())

    dl.SupervisedRunner().train(**training(), logdir="logs", callbacks=[Elsewhere()])
    (line,) = Path("log.txt").read_text().splitlines()[1:]
    assert line.startswith("1/1 * Epoch 1 (valid): LOSS=")
    assert not Path("logs/log.txt").exists()


def test_an_event_that_a_callback_leaves_alone_is_seen_as_idle():
    dl, is_idle = dl_of("20.04.2"), served("20.04.2", "utils.fn_ends_with_pass")
    assert is_idle(dl.Callback.on_batch_end)
    assert not is_idle(dl.CriterionCallback.on_batch_end)
