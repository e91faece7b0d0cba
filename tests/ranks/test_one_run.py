"""Two ranks train one run, or refuse before the first step."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

from tests.generations import callback, checkpoint_file, every_generation, module, train
from tests.parts import make_model, rows, training
from tests.scenarios import in_every_generation, rank


def draw():
    return random.random(), np.random.rand(), torch.rand(1).item()


AT_ENTRY = draw()


def numbered(numbers):
    numbers = torch.tensor(list(numbers))
    return TensorDataset(numbers[:, None].repeat(1, 4).float(), numbers % 3)


class Lazy(Dataset):
    """Shows nothing of its rows until one is loaded."""

    def __init__(self, numbers):
        self.load, self.count = numbered(numbers).__getitem__, len(numbers)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.load(index)


def batch_of(generation, runner):
    return runner.input if generation < 21 else runner.batch


def rows_trained_on(generation, loader):
    seen = []
    note = callback(
        generation, on_batch_end=lambda it: seen.append(batch_of(generation, it)["features"])
    )
    given = training(lr=0.0, loaders={"train": loader})
    module(generation).SupervisedRunner().train(**given, callbacks=[note])
    return torch.cat(seen)[:, 0].int().tolist()


# Random state


def draws(generation):
    in_loop, between_epochs = [], []
    spy = callback(
        generation,
        on_batch_end=lambda _: in_loop.append(draw()),
        on_epoch_end=lambda _: between_epochs.append(draw()),
    )
    train(generation, training(), callbacks=[spy], num_epochs=2)
    return {"loop": in_loop[0], "between": between_epochs, "after": draw(), "entry": AT_ENTRY}


@every_generation
def test_the_ranks_draw_alike_outside_the_loop(outcomes, generation):
    first, second = outcomes["draws", generation]
    for place in ("entry", "between", "after"):
        assert first[place] == second[place], place
    if generation > 20:  # earlier releases had one seed for all ranks
        assert all(one != other for one, other in zip(first["loop"], second["loop"], strict=True))


def split_in_get_loaders(generation):
    class Runner(module(generation).SupervisedRunner):
        def get_loaders(self, stage=None):
            parts = torch.utils.data.random_split(numbered(range(40)), [32, 8])
            splits.append([it.indices for it in parts])
            return {"train": DataLoader(parts[0], 4), "valid": DataLoader(parts[1], 4)}

    splits = []
    Runner().train(**training())
    return splits


@pytest.mark.parametrize("generation", [21, 22])
def test_a_split_in_get_loaders_is_one_split(outcomes, generation):
    first, second = outcomes["split_in_get_loaders", generation]
    assert first == second and len(first[0][1]) == 8


# What a seed cannot reach


def own_split():
    return np.random.default_rng(rank()).permutation(40)[:32].tolist()


def other_rows(generation):
    return rows_trained_on(generation, DataLoader(Subset(numbered(range(40)), own_split()), 4))


def other_lazy_rows(generation):
    return rows_trained_on(generation, DataLoader(Lazy(own_split()), 4))


def other_order(generation):
    numbers = range(32) if rank() else range(31, -1, -1)
    return rows_trained_on(generation, DataLoader(numbered(numbers), 4))


def other_rate(generation):
    train(generation, training(lr=0.1 + rank()))


def other_dropout(generation):
    train(generation, training(model=make_model(dropout=rank() / 2)))


def other_batch_size(generation):
    return rows_trained_on(generation, DataLoader(numbered(range(32)), 4 + rank()))


DIFFERENCES = {
    other_rows: "the dataset of `train` has 32 rows on rank 0 and 32 on rank 1",
    other_lazy_rows: "the dataset of `train` has 32 rows on rank 0 and 32 on rank 1",
    other_order: "its rows in another order on rank 1",
    other_rate: "`lr` of optimizer 1, group 0 is 0.1 on rank 0, but 1.1 on rank 1",
    other_dropout: "`p` of the layer `model.0.2` is 0.0 on rank 0, but 0.5 on rank 1",
    other_batch_size: "the batch size of `train` is 4 on rank 0, but 5 on rank 1",
}


@every_generation
@pytest.mark.parametrize("scenario", DIFFERENCES, ids=lambda it: it.__name__)
def test_a_difference_is_refused_by_name(outcomes, generation, scenario):
    for outcome in outcomes[scenario.__name__, generation]:
        assert DIFFERENCES[scenario] in outcome and "fix:" in outcome


def dated_logdir(generation):
    given = training()
    train(generation, given, logdir=f"logs at {rank()}", num_epochs=2)
    files = [str(it) for it in Path().rglob("*") if it.is_file()]
    utils = module(generation, "utils")
    best = utils.load_checkpoint(checkpoint_file(generation, "best", f"logs at {rank()}"))
    return files, best.get("model_state_dict", best), given["model"].state_dict()


@every_generation
def test_the_log_folder_is_that_of_rank_0(outcomes, generation):
    for files, best, last in outcomes["dated_logdir", generation]:
        assert str(checkpoint_file(generation, "best", "logs at 0")) in files
        assert all(it.startswith("logs at 0") for it in files)
        torch.testing.assert_close(best, last)


# Rows that are shared out already


class Stream(IterableDataset):
    def __init__(self, numbers):
        self.numbers = numbers

    def __iter__(self):
        numbers = list(self.numbers)
        random.shuffle(numbers)
        return iter(numbered(numbers))

    def __len__(self):
        return len(self.numbers)


def shares(generation):
    whole, own = range(32), range(rank(), 32, 2)
    sampler = torch.utils.data.DistributedSampler(numbered(whole), 2, rank())
    loaders = {
        "whole": DataLoader(numbered(whole), 4, shuffle=True),
        "whole and lazy": DataLoader(Lazy(whole), 4),
        "whole stream": DataLoader(Stream(whole), 4),
        "tensors": DataLoader(numbered(own), 4),
        "lazy": DataLoader(Lazy(own), 4),
        "subset": DataLoader(Subset(Lazy(whole), own), 4),
        "stream": DataLoader(Stream(own), 4),
        "sampler": DataLoader(numbered(whole), 4, sampler=sampler),
        "indices": DataLoader(numbered(whole), 4, sampler=list(own)),
    }
    return {name: rows_trained_on(generation, loader) for name, loader in loaders.items()}


@every_generation
def test_each_row_is_trained_on_once_whoever_shares_them_out(outcomes, generation):
    first, second = outcomes["shares", generation]
    together = {name: sorted(first[name] + second[name]) for name in first}
    assert together == {name: list(range(32)) for name in first}


# Scores


def auc(scores, hits):
    return (scores[hits][:, None] > scores[~hits]).float().mean().item()


def own_score(generation):
    def collect(runner):
        outputs = runner.output if generation < 21 else runner.batch
        scores.append(outputs["logits"][:, 0].detach())
        hits.append(batch_of(generation, runner)["targets"] == 0)

    scores, hits = [], []
    gathers = callback(
        generation, on_loader_start=lambda _: scores.clear() or hits.clear(), on_batch_end=collect
    )
    loaders = {"train": DataLoader(rows(16), 8), "valid": DataLoader(rows(37, seed=1), 8)}
    given = training(lr=0.01, loaders=loaders)
    train(generation, given, callbacks=[gathers])
    return auc(torch.cat(scores), torch.cat(hits)), given["model"].state_dict()


@every_generation
def test_a_callbacks_own_score_is_that_of_one_process(outcomes, generation):
    features, labels = rows(37, seed=1).tensors
    for score, weights in outcomes["own_score", generation]:
        (model := make_model().eval()).load_state_dict(weights)
        assert score == auc(model(features)[:, 0], labels == 0)


# Schedulers

SCHEDULERS = {
    "one cycle": lambda it, steps: OneCycleLR(it, 0.5, total_steps=steps),
    "linear": lambda it, steps: LambdaLR(it, lambda step: 1 - 0.5 * step / steps),
}


def rates(generation):
    ends = {}
    for name, make in SCHEDULERS.items():
        given = training()  # five batches, of which a rank runs three
        if (generation, name) == (19, "one cycle"):  # validation batches would overrun it
            del given["loaders"]["valid"]
        scheduler = make(given["optimizer"], 3 * len(given["loaders"]["train"]))
        steps = module(generation).SchedulerCallback(mode="batch")
        train(generation, given, scheduler=scheduler, callbacks=[steps], num_epochs=3)
        ends[name] = given["optimizer"].param_groups[0]["lr"]
    return ends


@every_generation
@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_scheduler_sized_from_the_whole_loader_runs_its_course(outcomes, generation, name):
    optimizer = training()["optimizer"]
    scheduler = SCHEDULERS[name](optimizer, 15)
    for _ in range(21 if (generation, name) == (19, "linear") else 15):  # 19 counts validation
        optimizer.step()
        scheduler.step()
    for ends in outcomes["rates", generation]:
        assert ends[name] == optimizer.param_groups[0]["lr"]


SCENARIOS = in_every_generation(draws, *DIFFERENCES, dated_logdir, shares, own_score, rates)
SCENARIOS |= {k: it for k, it in in_every_generation(split_in_get_loaders).items() if k[1] > 20}
