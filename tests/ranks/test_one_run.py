"""Two ranks train one run, or refuse before the first step."""

import dataclasses
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.lr_scheduler import ExponentialLR, LambdaLR, MultiStepLR, OneCycleLR, StepLR
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset

from tests.each_generation import callback, checkpoint_file, every_generation, module, train
from tests.parts import make_model, plain_loop, rows, training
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


@dataclasses.dataclass
class Record:
    number: int


class Records(Dataset):
    def __init__(self, numbers):
        self.records = list(map(Record, numbers))

    def __len__(self):
        return len(self.records)

    def __getitem__(self, index):
        return numbered([self.records[index].number])[0]


class LabelledRecords(Records):
    def __init__(self, numbers):
        super().__init__(numbers)
        self.labels = [it % 3 for it in numbers]


class Augmented(LabelledRecords):
    def __init__(self, numbers):
        super().__init__(numbers)
        self.seed = rank()

    def __getitem__(self, index):
        features, label = super().__getitem__(index)
        return features + np.random.default_rng([self.seed, index]).random() / 2, label


class InFolder(Dataset):
    """The same names on each rank, in a folder that may be its own."""

    def __init__(self, count, folder):
        self.names, self.folder = [f"{it}.png" for it in range(count)], folder

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        return numbered([2 * index + int(self.folder)])[0]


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


def other_records(generation):
    return rows_trained_on(generation, DataLoader(Records(own_split()), 4))


def other_listed_records(generation):
    def collate(records):
        return numbered(it.number for it in records).tensors

    records = list(map(Record, own_split()))
    return rows_trained_on(generation, DataLoader(records, 4, collate_fn=collate))


def other_label_map(generation):
    class Mapped(LabelledRecords):
        def __getitem__(self, index):
            return super().__getitem__(index)[0], (self.labels[index] + rank()) % 3

    return rows_trained_on(generation, DataLoader(Mapped(range(32)), 4))


def other_encoded_labels(generation):
    features, labels = numbered(range(32)).tensors
    return rows_trained_on(generation, DataLoader(TensorDataset(features, (labels + rank()) % 3)))


def other_vocabulary(generation):
    dataset = Lazy(range(32))
    dataset.texts = [f"word{it}" for it in range(32)]
    dataset.tokens = [it + 32 * rank() for it in range(32)]
    dataset.load = numbered(dataset.tokens).__getitem__
    return rows_trained_on(generation, DataLoader(Subset(dataset, range(24)), 4))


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
    other_records: "the dataset of `train` has 32 rows on rank 0 and 32 on rank 1",
    other_listed_records: "the dataset of `train` has 32 rows on rank 0 and 32 on rank 1",
    other_label_map: "gives the same rows other values on each rank",
    other_encoded_labels: "gives the same rows other values on each rank",
    other_vocabulary: "gives the same rows other values on each rank",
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
        "whole records": DataLoader(Records(whole), 4),
        "whole and augmented by rank": DataLoader(Augmented(whole), 4),
        "records": DataLoader(Records(own), 4),
        "labelled records": DataLoader(LabelledRecords(own), 4),
        "folder": DataLoader(InFolder(16, str(rank())), 4),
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


class Ordered(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return iter(self.dataset)


def uneven_shares(generation):
    """Rank 0 has five batches and rank 1 has two."""
    own, weights = Subset(rows(28), range(20, 28) if rank() else range(20)), []
    for dataset in (own, Ordered(own)):
        given = training(model=make_model(dropout=0), loaders={"train": DataLoader(dataset, 4)})
        module(generation).SupervisedRunner().train(**given, num_epochs=2)
        weights.append(given["model"].state_dict())
    return weights


@every_generation
def test_the_tail_of_a_longer_share_is_trained_on(outcomes, generation):
    first, second = (torch.arange(*it).split(4) for it in ((0, 20), (20, 28)))
    steps = [torch.cat([it, *second[i : i + 1]]).tolist() for i, it in enumerate(first)]
    loaders = {"train": DataLoader(rows(28), batch_sampler=steps)}
    expected = plain_loop(training(model=make_model(dropout=0), loaders=loaders), 2)[-1]
    torch.testing.assert_close(outcomes["uneven_shares", generation], [[expected] * 2] * 2)


def empty_share(generation):
    loader = DataLoader(Ordered(Subset(numbered(range(8)), range(0 if rank() else 8))), 4)
    return rows_trained_on(generation, loader)


@every_generation
def test_an_empty_share_is_refused(outcomes, generation):
    assert all("but none to rank 1" in it for it in outcomes["empty_share", generation])


def stop_in_own_share(generation):
    def stop(runner):
        steps.append(None)
        runner.need_early_stop = rank() == 1 and len(steps) == 2

    steps, own = [], numbered(range(rank(), 40, 2))
    given = training(lr=0.0, loaders={"train": DataLoader(Ordered(own), 4)})
    stops = callback(generation, on_batch_end=stop)
    module(generation).SupervisedRunner().train(**given, callbacks=[stops])
    return len(steps)


@pytest.mark.parametrize("generation", [20, 21, 22])
def test_a_rank_that_stops_early_is_not_padded(outcomes, generation):
    assert outcomes["stop_in_own_share", generation] == [2, 2]


# Schedulers


def from_table(optimizer, table):
    return LambdaLR(optimizer, lambda step: table[step])


SCHEDULERS = {
    "one cycle": lambda it, steps: OneCycleLR(it, 0.5, total_steps=steps),
    "linear": lambda it, steps: LambdaLR(it, lambda step: 1 - 0.5 * step / steps),
    "milestones": lambda it, steps: MultiStepLR(it, [int(0.5 * steps), int(0.75 * steps)]),
    "exponential": lambda it, steps: ExponentialLR(it, 0.01 ** (1 / steps)),
    "table": lambda it, steps: from_table(it, np.linspace(1, 0, 2 * steps).tolist()),
    "step": lambda it, steps: StepLR(it, steps // 6, 0.5),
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
    for _ in range(21 if generation == 19 and name != "one cycle" else 15):  # 19 counts validation
        optimizer.step()
        scheduler.step()
    for ends in outcomes["rates", generation]:
        assert ends[name] == optimizer.param_groups[0]["lr"]


def written_schedule(generation):
    """By chance the loader has as many batches as the scheduler counts."""
    loader = DataLoader(rows(64), 16)
    given = training(model=make_model(dropout=0), loaders={"train": loader})
    assert len(loader) == 4
    scheduler = StepLR(given["optimizer"], 4, 0.5)
    steps = module(generation).SchedulerCallback(mode="batch")
    runner = module(generation).SupervisedRunner()
    runner.train(**given, scheduler=scheduler, callbacks=[steps], num_epochs=4)
    return given["model"].state_dict()


@every_generation
def test_a_written_number_of_steps_is_that_of_one_process_with_twice_the_batch(
    outcomes, generation
):
    given = training(model=make_model(dropout=0), loaders={"train": DataLoader(rows(64), 32)})
    plain_loop(given, 2)
    given["optimizer"].param_groups[0]["lr"] /= 2
    expected = plain_loop(given, 2)[-1]
    torch.testing.assert_close(outcomes["written_schedule", generation], [expected] * 2)


SCENARIOS = in_every_generation(draws, *DIFFERENCES, dated_logdir, shares, rates, written_schedule)
SCENARIOS |= in_every_generation(uneven_shares, empty_share)
SCENARIOS |= {k: it for k, it in in_every_generation(stop_in_own_share).items() if k[1] > 19}
SCENARIOS |= {k: it for k, it in in_every_generation(split_in_get_loaders).items() if k[1] > 20}
