"""On two ranks, a score is that of one process, whoever gathers it and wherever."""

import pytest
import torch
from torch import distributed as dist
from torch.utils.data import DataLoader, IterableDataset, Subset

from bridge import notices
from bridge.settings import run_settings
from tests.each_generation import callback, every_generation, module, train, valid_metrics
from tests.parts import make_model, rows, training
from tests.scenarios import in_every_generation, rank

VALID = rows(37, seed=1)
FEATURES, LABELS = VALID.tensors
MODEL = make_model()


def parts(valid=VALID):
    """The weights stay as they are."""
    return training(
        lr=0.0, loaders={"train": DataLoader(rows(16), 8), "valid": DataLoader(valid, 8)}
    )


def batch_of(generation, runner):
    return runner.input if generation < 21 else runner.batch


def collector(generation, seen):
    def collect(runner):
        seen.extend(batch_of(generation, runner)["features"][:, 0].tolist())

    return callback(generation, on_loader_start=lambda _: seen.clear(), on_batch_end=collect)


def counter(generation, counts):
    """Written for shares."""

    def count(runner):
        counts[-1] += len(batch_of(generation, runner)["targets"])

    return callback(
        generation,
        on_loader_start=lambda _: counts.append(torch.zeros(1)),
        on_batch_end=count,
        on_loader_end=lambda _: dist.all_reduce(counts[-1]),
    )


# Code that keeps what it sees


def in_a_callback(generation):
    train(generation, parts(), callbacks=[collector(generation, seen := [])])
    return seen


def in_forward(generation):
    class Runner(module(generation).SupervisedRunner):
        def forward(self, batch, **options):
            if not self.model.training:
                seen.extend(batch["features"][:, 0].tolist())
            return super().forward(batch, **options)

    seen = []
    train(generation, parts(), Runner())
    return seen


def beside_tensor_gather(generation):
    def collect(runner):
        batch = batch_of(generation, runner)
        assert generation < 21 or runner.engine.device
        seen.extend(batch["features"].gather(1, 0 * batch["targets"][:, None])[:, 0].tolist())

    seen = []
    hooks = callback(generation, on_loader_start=lambda _: seen.clear(), on_batch_end=collect)
    train(generation, parts(), callbacks=[hooks])
    return seen


KEEPERS = [in_a_callback, in_forward, beside_tensor_gather]


@every_generation
@pytest.mark.parametrize("scenario", KEEPERS, ids=lambda it: it.__name__)
def test_code_that_keeps_what_it_sees_gets_every_row(outcomes, generation, scenario):
    assert outcomes[scenario.__name__, generation] == [FEATURES[:, 0].tolist()] * 2


def noise(generation):
    hooks = callback(generation, on_batch_end=lambda _: drawn.append(torch.rand(1).item()))
    drawn = []
    train(generation, parts(), callbacks=[hooks])
    return drawn[1:]


@every_generation
def test_the_ranks_draw_alike_in_a_whole_validation(outcomes, generation):
    first, second = outcomes["noise", generation]
    assert first == second and len(first) == 5


# Code that calls a collective


def counted_beside_a_looker(generation):
    looks = callback(generation, on_batch_end=lambda runner: str(runner))
    train(generation, parts(), callbacks=[counter(generation, counts := []), looks])
    return counts[-1].item()


def counted_beside_a_keeper(generation):
    train(generation, parts(), callbacks=[counter(generation, []), collector(generation, [])])


@every_generation
def test_a_count_over_the_ranks_is_right_or_refused(outcomes, generation):
    assert outcomes["counted_beside_a_looker", generation] == [37, 37]
    for refusal in outcomes["counted_beside_a_keeper", generation]:
        assert "Hooks adds up the ranks' results" in refusal and "fix:" in refusal


def gathered_by_an_alias():
    def count(runner):
        accelerator = runner.engine
        counts.append(accelerator.gather(torch.tensor(runner.loader_sample_step // 2)).tolist())

    counts = []
    train(22, parts(), callbacks=[callback(22, on_loader_end=count)])
    return counts[-1]


def test_the_engine_is_known_under_another_name(outcomes):
    assert outcomes["alias"] == [[21, 16]] * 2


# A validation set that the script has split


class Stream(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return iter(self.dataset)


def split_validation(generation):
    own, outcome = Subset(VALID, range(24, 37) if rank() else range(24)), []
    for dataset in (own, Stream(own)):
        with notices.printing_notices():
            runner = train(generation, parts(dataset), callbacks=[collector(generation, [])])
            warned = any(
                "Hooks sees only its rank's rows" in it for it in run_settings.printed_notices
            )
        outcome.append((float(valid_metrics(generation, runner)["loss"]), warned))
    return outcome


@every_generation
def test_a_split_validation_pools_built_in_metrics_and_names_other_scores(outcomes, generation):
    logits = make_model().eval()(FEATURES)
    if generation == 19:  # a mean of the batches' means
        pairs = zip(logits.split([8, 8, 8, 8, 5]), LABELS.split([8, 8, 8, 8, 5]), strict=True)
        loss = sum(torch.nn.functional.cross_entropy(*it).item() for it in pairs) / 5
    else:
        loss = torch.nn.functional.cross_entropy(logits, LABELS).item()
    assert outcomes["split_validation", generation] == [[(pytest.approx(loss), True)] * 2] * 2


# Evaluating on one rank


def evaluate(generation, dataset=VALID):
    runner, loader = module(generation).SupervisedRunner(), DataLoader(dataset, 8)
    hooks = [collector(generation, seen := [])]
    if generation < 21:
        runner.infer(model=MODEL, loaders={"infer": loader}, callbacks=hooks)
    else:
        runner.evaluate_loader(loader, hooks, MODEL)
    return seen


def evaluations_on_one_rank(generation):
    """The other rank starts a training, waits in a collective, or is inside a training."""
    train(generation, parts())
    seen = [evaluate(generation) for _ in range(2) if rank() == 0]
    drawn = torch.rand(1).item()
    train(generation, parts())
    seen += [evaluate(generation)] if rank() == 1 else []
    if generation == 22:
        dist.barrier()
    hooks = callback(generation, on_epoch_end=lambda _: rank() or seen.append(evaluate(generation)))
    train(generation, parts(), callbacks=[hooks])
    return seen, drawn


@every_generation
def test_one_rank_may_evaluate_alone(outcomes, generation):
    (first, drawn), (second, also_drawn) = outcomes["evaluations_on_one_rank", generation]
    assert first == [FEATURES[:, 0].tolist()] * 3 and second == first[:1]
    if generation != 20:  # whose `infer` seeds before its stage starts
        assert drawn == also_drawn


def accuracy_of(dataset):
    dl = module(22)
    callbacks = [dl.AccuracyCallback("logits", "targets")]
    metrics = dl.SupervisedRunner().evaluate_loader(DataLoader(dataset, 8), callbacks, make_model())
    return float(metrics["accuracy01"])


def evaluations_at_the_end():
    """Together on each rank's own rows; then twice on rank 0, after rank 1 has ended."""
    together = accuracy_of(Subset(VALID, range(24, 37) if rank() else range(24)))
    return [together, *(accuracy_of(VALID) for _ in range(2) if rank() == 0)]


def test_ranks_that_evaluate_together_pool_and_one_may_outlast_the_other(outcomes):
    right = pytest.approx((make_model().eval()(FEATURES).argmax(1) == LABELS).float().mean().item())
    assert outcomes["at the end"] == [[right] * 3, [right]]


SCENARIOS = in_every_generation(*KEEPERS, noise, counted_beside_a_looker, counted_beside_a_keeper)
SCENARIOS |= in_every_generation(split_validation, evaluations_on_one_rank)
SCENARIOS |= {"alias": gathered_by_an_alias, "at the end": evaluations_at_the_end}
