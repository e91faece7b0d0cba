"""However a runner takes its steps, two ranks end where plain PyTorch does with twice the batch."""

import functools

import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

from bridge.settings import trainer_options
from tests.each_generation import callback, every_generation, module
from tests.parts import make_model, rows, training
from tests.scenarios import in_every_generation, rank

EPOCHS = 2


def batches(size):
    """The last round is uneven: 4 rows on one rank, and 5 on the other."""
    return DataLoader(rows(73), size)


class Plain:
    def __init__(self):
        self.model = make_model(dropout=0)
        self.others = nn.Module()
        self.optimizer = self.make_optimizer()
        self.steps = 0

    def make_optimizer(self):
        return torch.optim.SGD(self.model.parameters(), lr=0.2, momentum=0.5, weight_decay=0.01)

    def loss(self, features, labels):
        return F.cross_entropy(self.model(features), labels)

    def backward(self, features, labels):
        self.loss(features, labels).backward()

    def step(self, features, labels):
        self.steps += 1
        self.optimizer.zero_grad()
        self.backward(features, labels)
        self.optimizer.step()

    def weights(self):
        return [self.model.state_dict(), self.others.state_dict()]


class WeightsWithoutACall(Plain):
    def loss(self, features, labels):
        return F.cross_entropy(self.model[0](features) @ self.model[3].weight.T, labels)


class ThawedLater(Plain):
    def backward(self, *batch):
        self.model[0].requires_grad_(self.steps in (2, 3, 5))
        super().backward(*batch)


class Checkpointed(Plain):
    reentrant = False

    def loss(self, features, labels):
        hidden = self.model[0](features)
        logits = checkpoint(self.model[1:], hidden, use_reentrant=self.reentrant)
        return F.cross_entropy(logits, labels)


class CheckpointedReentrant(Checkpointed):
    reentrant = True


class GradientPenalty(Plain):
    def loss(self, features, labels):
        features = features.clone().requires_grad_()
        (slope,) = torch.autograd.grad(self.model(features).sum(), features, create_graph=True)
        return super().loss(features, labels) + slope.square().mean()


class TwoBackwardPasses(Plain):
    def backward(self, features, labels):
        logits = self.model(features)
        logits.square().mean().backward(retain_graph=True)
        torch.autograd.backward([F.cross_entropy(logits, labels)])
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.3)


class ChosenInputs(Plain):
    def backward(self, *batch):
        self.loss(*batch).backward(inputs=list(self.model[3].parameters()))


class GradientsSetByHand(Plain):
    def backward(self, *batch):
        parameters = list(self.model.parameters())
        gradients = torch.autograd.grad(self.loss(*batch), parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient


class AdversarialRows(Plain):
    """An optimizer of the batch itself must not be averaged."""

    def loss(self, features, labels):
        noise = torch.zeros_like(features, requires_grad=True)
        attack = torch.optim.SGD([noise], lr=0.1, maximize=True)
        F.cross_entropy(self.model(features + noise), labels, reduction="sum").backward(
            inputs=[noise]
        )
        attack.step()
        return super().loss(features + noise.detach(), labels)


class SparseEmbedding(Plain):
    def make_optimizer(self):
        self.model.append(nn.Embedding(5, 3, sparse=True))
        return torch.optim.SGD(self.model.parameters(), lr=0.2)

    def loss(self, features, labels):
        return F.cross_entropy(self.model[:4](features) + self.model[4](labels), labels)


class LineSearch(Plain):
    def make_optimizer(self):
        self.model.double()
        return torch.optim.LBFGS(self.model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    def step(self, features, labels):
        def closure():
            self.optimizer.zero_grad()
            (loss := self.loss(features.double(), labels)).backward()
            return loss

        self.optimizer.step(closure)


class HeadOutsideTheModel(Plain):
    def make_optimizer(self):
        self.others = nn.Linear(3, 3)
        return torch.optim.SGD([*self.model.parameters(), *self.others.parameters()], lr=0.2)

    def loss(self, features, labels):
        return F.cross_entropy(self.others(self.model(features)), labels)


class CriticWithItsOwnOptimizer(Plain):
    def make_optimizer(self):
        self.others = nn.Linear(3, 1)
        self.critics = torch.optim.Adam(self.others.parameters(), lr=0.1)
        return super().make_optimizer()

    def backward(self, features, labels):
        self.critics.zero_grad()
        F.softplus(self.others(self.model(features).detach())).mean().backward()
        self.critics.step()
        (self.loss(features, labels) - self.others(self.model(features)).mean()).backward()


PATTERNS = [Plain, *Plain.__subclasses__(), CheckpointedReentrant]


def by_plain_pytorch(pattern):
    run = pattern()
    for _ in range(EPOCHS):
        for batch in batches(32):
            run.step(*batch)
    return run.weights()


def by_a_runner(pattern):
    run = pattern()

    class Runner(module(22).Runner):
        def handle_batch(self, batch):
            run.step(*batch)

    loaders = {"train": batches(16)}
    Runner().train(model=run.model, optimizer=run.optimizer, loaders=loaders, num_epochs=EPOCHS)
    return run.weights()


def by_a_callback(generation, pattern):
    """`train` is given another model, and learns nothing of this one or its optimizer."""
    run = pattern()

    def step(runner):
        batch = runner.input if generation < 21 else runner.batch
        run.step(batch["features"], batch["targets"])

    given = training(loaders={"train": batches(16)}, num_epochs=EPOCHS)
    steps = callback(generation, on_batch_end=step)
    module(generation).SupervisedRunner().train(**given, callbacks=[steps])
    return run.weights()


def network_of_a_callback(generation):
    return by_a_callback(generation, Plain)


def line_search_of_a_callback(generation):
    return by_a_callback(generation, LineSearch)


def overflow_on_one_rank():
    class Overflowing(Plain):
        def loss(self, *batch):
            return super().loss(*batch) * (torch.inf if self.steps == 1 and rank() else 1)

        def step(self, *batch):
            super().step(*batch)
            history.append((self.model[0].bias.tolist(), scaler.get_scale()))

    history, scaler = [], torch.amp.GradScaler("cpu", init_scale=1024.0)
    with trainer_options(lambda: {"plugins": [MixedPrecision("16-mixed", "cpu", scaler)]}):
        by_a_runner(Overflowing)
    return history


SCENARIOS = {it.__name__: functools.partial(by_a_runner, it) for it in PATTERNS}
SCENARIOS["overflow"] = overflow_on_one_rank
SCENARIOS |= in_every_generation(network_of_a_callback, line_search_of_a_callback)


def assert_both_end_on(expected, outcome):
    assert not isinstance(outcome[0], str), outcome[0]
    torch.testing.assert_close(*outcome, rtol=0, atol=0)
    torch.testing.assert_close(outcome[0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda it: it.__name__)
def test_a_runners_own_step(outcomes, pattern):
    assert_both_end_on(by_plain_pytorch(pattern), outcomes[pattern.__name__])


@every_generation
def test_a_network_that_train_was_not_given(outcomes, generation):
    assert_both_end_on(by_plain_pytorch(Plain), outcomes["network_of_a_callback", generation])
    searched = outcomes["line_search_of_a_callback", generation]
    assert_both_end_on(by_plain_pytorch(LineSearch), searched)


def test_an_overflow_on_one_rank_skips_the_step_on_both(outcomes):
    first, second = outcomes["overflow"]
    assert first == second
    untrained = make_model()[0].bias.tolist()
    assert first[0][0] == untrained != first[1][0] and first[1][1] == 512
