"""With nothing set, one process drives two pretend GPUs, and trains as one device does."""

import copy
import os
import pickle

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.contrib.optimizers.lookahead import Lookahead
from bridge.settings import trainer_options
from tests.each_generation import callback, checkpoint_file, every_generation, module, train
from tests.gpu.environment import with_gpus
from tests.parts import make_model, rows, training
from tests.scenarios import ENVIRONMENT, in_every_generation, outcomes_of


@pytest.fixture(scope="module")
def outcomes(request, python, tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("gpus"), with_gpus(2, ENVIRONMENT)
    everyones = outcomes_of(request.module, python, folder, env=env)
    return {key: only for key, (only,) in everyones.items()}


class Dice(nn.Module):
    """The loss of a batch is not the mean of its halves'."""

    def forward(self, logits, labels):
        scores, hits = logits[:, 0].sigmoid(), (labels == 0).float()
        return 1 - 2 * (scores * hits).sum() / (scores.sum() + hits.sum())


class Spying(nn.Linear):
    calls = set()  # noqa: RUF012

    def forward(self, features):
        outputs = super().forward(features)
        self.calls.add((str(features.device), len(features), outputs.dtype))
        return outputs


def parts():
    torch.manual_seed(0)
    Spying.calls.clear()
    loaders = {"train": DataLoader(rows(24), 8), "valid": DataLoader(rows(8, seed=1), 8)}
    return training(model=Spying(4, 3), criterion=Dice(), loaders=loaders)


def on_one_device(epochs):
    given = parts()
    for features, labels in [*given["loaders"]["train"]] * epochs:
        given["optimizer"].zero_grad()
        Dice()(given["model"](features), labels).backward()
        given["optimizer"].step()
    return given["model"].state_dict()


def run(generation, **options):
    def look(runner):
        sizes.add(len((runner.output if generation < 21 else runner.batch)["logits"]))

    given, sizes = parts(), set()
    callbacks = [callback(generation, on_batch_end=look)]
    train(generation, given, callbacks=callbacks, **options)
    return {"weights": given["model"].state_dict(), "sizes": sizes, "calls": set(Spying.calls)}


def by_default(generation):
    return run(generation, num_epochs=2, logdir="logs") | {
        "saved": torch.load(checkpoint_file(generation, "last"), weights_only=False),
        "is a rank": "RANK" in os.environ,
    }


def by_an_engine(generation):
    return run(generation, num_epochs=2, engine=module(generation).DataParallelEngine())


HALVES = {("cuda:0", 4, torch.float32), ("cuda:1", 4, torch.float32)}


@pytest.mark.parametrize(
    "key",
    [*in_every_generation(by_default), ("by_an_engine", 21), ("by_an_engine", 22)],
    ids=str,
)
def test_the_model_splits_a_batch_and_all_else_sees_it_whole(outcomes, key):
    assert outcomes[key]["calls"] == HALVES and outcomes[key]["sizes"] == {8}
    torch.testing.assert_close(outcomes[key]["weights"], on_one_device(epochs=2))


@every_generation
def test_no_rank_starts_and_checkpoints_fit_the_bare_model(outcomes, generation):
    outcome = outcomes["by_default", generation]
    assert not outcome["is a rank"]
    saved = outcome["saved"].get("model_state_dict", outcome["saved"])
    torch.testing.assert_close(dict(saved), dict(outcome["weights"]))


def again_and_after(generation):
    given = parts()
    runner = train(generation, given, logdir="logs")
    train(generation, given, runner, logdir="more")
    wrapper = runner.model
    features = rows(8, seed=1).tensors[0]
    predicted = runner.predict_batch({"features": features.cuda()})["logits"]
    return given["model"].state_dict(), predicted, wrapper.module is given["model"]


@every_generation
def test_a_runner_trains_again_and_predicts(outcomes, generation):
    weights, predicted, is_wrapped_once = outcomes["again_and_after", generation]
    torch.testing.assert_close(weights, on_one_device(epochs=2))
    expected = nn.functional.linear(rows(8, seed=1).tensors[0], **weights)
    torch.testing.assert_close(predicted, expected)
    assert is_wrapped_once


def on_the_second_gpu(generation):
    torch.cuda.set_device(1)
    try:
        return run(generation)["calls"], torch.cuda.current_device()
    finally:
        torch.cuda.set_device(0)


@every_generation
def test_set_device_picks_the_gpu(outcomes, generation):
    assert outcomes["on_the_second_gpu", generation] == ({("cuda:1", 8, torch.float32)}, 1)


def in_bfloat16(generation):
    with trainer_options(lambda: {"precision": "bf16-mixed"}):
        return run(generation)["calls"]


@every_generation
def test_each_gpu_computes_in_the_precision_asked_for(outcomes, generation):
    assert outcomes["in_bfloat16", generation] == {(*it[:2], torch.bfloat16) for it in HALVES}


def with_lookahead(generation):
    given = parts()
    inner = given["optimizer"]
    given["optimizer"] = Lookahead(inner)
    train(generation, given)
    states = [it["momentum_buffer"] for it in inner.state.values()]
    devices = {str(it.device) for it in (*states, *given["model"].parameters())}
    return given["optimizer"].param_groups[0] is inner.param_groups[0], devices


@every_generation
def test_a_stages_end_moves_and_reloads_nothing(outcomes, generation):
    assert outcomes["with_lookahead", generation] == (True, {"cuda:0"})


def pickled(generation):
    wrapper = train(generation, given := parts()).model
    copied = copy.deepcopy(wrapper)
    is_copy = copied.weight is not wrapper.weight and torch.equal(copied.weight, wrapper.weight)
    return pickle.dumps(wrapper.cpu()), given["model"].state_dict(), is_copy


@every_generation
def test_a_pickled_wrapper_is_torchs_and_a_copy_keeps_its_attributes(outcomes, generation):
    content, weights, is_copy = outcomes["pickled", generation]
    assert is_copy and b"bridge" not in content
    loaded = pickle.loads(content)
    assert type(loaded) is nn.DataParallel
    torch.testing.assert_close(loaded.module.state_dict(), weights)


def exported():
    dl, given = module(21), training(model=make_model(dropout=0))
    callbacks = [
        dl.PruningCallback("l1_unstructured", 0.5, layers_to_prune=["0"]),
        dl.TracingCallback("features", "logs"),
    ]
    train(21, given, callbacks=callbacks)
    return torch.jit.load("logs/traced_model.pth").model.state_dict(), given["model"].state_dict()


def test_pruning_and_tracing_reach_the_model_inside(outcomes):
    traced, weights = outcomes["exported"]
    torch.testing.assert_close(dict(traced), dict(weights))
    assert (weights["0.weight"] == 0).float().mean() == 0.5


SCENARIOS = in_every_generation(
    by_default, again_and_after, on_the_second_gpu, in_bfloat16, with_lookahead, pickled
)
SCENARIOS |= {k: it for k, it in in_every_generation(by_an_engine).items() if k[1] > 20}
SCENARIOS["exported"] = exported
