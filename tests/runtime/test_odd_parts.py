"""What a plain PyTorch loop takes, every generation takes, and trains to the same weights."""

import dataclasses
import types
from collections import defaultdict, namedtuple

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn.utils.rnn import pack_sequence
from torch.optim import lr_scheduler as lr
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, Sampler

from tests.each_generation import every_generation, metric_callback, module, train, valid_metrics
from tests.parts import assert_same, make_model, rows

pytestmark = [every_generation, pytest.mark.usefixtures("folder")]
EPOCHS = 2
ROWS = rows(10)
FEATURES, LABELS = ROWS.tensors


def cases(name, table):
    return pytest.mark.parametrize(name, table.values(), ids=table)


def parts(loader=lambda: DataLoader(ROWS, 4), optimizer=None, scheduler=None, model=None):
    torch.manual_seed(1)
    model = model() if model else make_model(dropout=0)
    optimizer = optimizer(model.parameters()) if optimizer else optim.SGD(model.parameters(), 0.1)
    return {
        "model": model,
        "criterion": nn.CrossEntropyLoss(),
        "optimizer": optimizer,
        "scheduler": scheduler and scheduler(optimizer),
        "loaders": {"train": loader(), "valid": loader()},
    }


def plain_step(given, features, labels):
    def closure():
        given["optimizer"].zero_grad()
        loss = given["criterion"](given["model"](features), labels)
        loss.backward()
        return loss

    if isinstance(given["optimizer"], optim.LBFGS):
        return given["optimizer"].step(closure)
    loss = closure()
    given["optimizer"].step()
    return loss


def assert_trains_like_a_plain_loop(generation, make, runner=None, step=plain_step, **options):
    given, plain = make(), make()
    train(generation, given, runner and runner(given), num_epochs=EPOCHS, logdir="logs", **options)
    for _ in range(EPOCHS):
        for batch in plain["loaders"]["train"]:
            step(plain, *([batch] if step is not plain_step else batch))
        if isinstance(scheduler := plain["scheduler"], lr.ReduceLROnPlateau):
            scheduler.step(1.0)
        elif scheduler is not None:
            scheduler.step()
    assert_same(given["model"], plain["model"].state_dict())


def own_runner(generation, handle):
    """A runner that leaves each batch to `handle(batch, is_training)`, which gives the loss."""
    dl = module(generation)

    def run(self, batch):
        if generation == 19:
            self.state.metrics.add_batch_value("loss", handle(batch, self.state.need_backward))
        else:
            metrics = self.batch_metrics if generation == 20 else self.loader_metrics
            metrics["loss"] = handle(batch, self.is_train_loader)

    def forward(self, batch):
        run(self, batch)
        return {}

    if generation > 19:
        name = "_handle_batch" if generation == 20 else "handle_batch"
        return type("Own", (dl.Runner,), {name: run})()

    class Own(dl.Runner):
        def train(self, main_metric, scheduler, **arguments):
            self.run_experiment(dl.BaseExperiment(**arguments))

    Own.forward = forward
    return Own()


# Loaders and samplers


class Stream(IterableDataset):
    def __iter__(self):
        return iter(ROWS)


class SizedStream(Stream):
    def __len__(self):
        return len(ROWS)


class Backwards(Sampler):
    def __iter__(self):
        return reversed(range(10))


class Uneven(Sampler):
    def __iter__(self):
        return iter([[0, 1, 2], [3], [4, 5, 6, 7, 8]])


class Generated:
    def __iter__(self):
        yield from zip(FEATURES.split(4), LABELS.split(4), strict=True)


class Indexed:
    def __getitem__(self, index):
        return list(Generated())[index]


class OwnLoader(DataLoader):
    def __init__(self):
        super().__init__(ROWS, 4)

    def __iter__(self):
        return ((features * 2, labels) for features, labels in super().__iter__())


@cases(
    "loader",
    {
        "stream": lambda: DataLoader(Stream(), 4),
        "stream with a length": lambda: DataLoader(SizedStream(), 4, drop_last=True),
        "batch sampler": lambda: DataLoader(ROWS, batch_sampler=BatchSampler(range(10), 4, False)),
        "batch sampler without a length": lambda: DataLoader(ROWS, batch_sampler=Uneven()),
        "list as batch sampler": lambda: DataLoader(ROWS, batch_sampler=list(Uneven())),
        "sampler without a length": lambda: DataLoader(ROWS, 4, sampler=Backwards()),
        "list as sampler": lambda: DataLoader(ROWS, 2, sampler=[3, 1, 2]),
        "no batch size": lambda: DataLoader(list(Generated()), batch_size=None),
        "single rows": lambda: DataLoader(ROWS, batch_size=None),
        "list": lambda: list(Generated()),
        "generator for each epoch": Generated,
        "only indexed": Indexed,
        "subclass": OwnLoader,
        "tuple": lambda: tuple(Generated()),
        "values of a dict": lambda: dict(enumerate(Generated())).values(),
    },
)
def test_any_loader(generation, loader):
    assert_trains_like_a_plain_loop(generation, lambda: parts(loader))


# Batches

Pair = namedtuple("Pair", "features labels")


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    features: torch.Tensor


class Attributes(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


@cases(
    "batch_and_reader",
    {
        "dataclass": (Record(FEATURES), lambda it: it.features),
        "namedtuple": (Pair(FEATURES, LABELS), lambda it: it.features),
        "namespace": (types.SimpleNamespace(name=None, rows=FEATURES), lambda it: it.rows),
        "dict with attributes": (Attributes(features=FEATURES), lambda it: it.features),
        "text": ("word", lambda it: FEATURES * len(it.upper())),
        "texts": (["a", "bc"], lambda it: FEATURES * len(it[1])),
        "array of texts": (
            {"names": np.array(["a", "bc"])},
            lambda it: FEATURES * len(it["names"][1]),
        ),
        "array of objects": ([np.array([None, 2])], lambda it: FEATURES * it[0][1]),
        "nested": ({"a": {"b": [(FEATURES, None)]}}, lambda it: it["a"]["b"][0][0]),
        "number first": ({"scale": 2, "rows": FEATURES}, lambda it: it["rows"] * it["scale"]),
        "numbers as keys": ({0: FEATURES}, lambda it: it[0]),
        "defaultdict": (defaultdict(int, rows=FEATURES), lambda it: it["rows"] + it["shift"]),
        "read-only mapping": (types.MappingProxyType({"rows": FEATURES}), lambda it: it["rows"]),
        "packed sequence": (pack_sequence([FEATURES]), lambda it: it.data + it.batch_sizes[0]),
        "set": ({2}, lambda it: FEATURES * max(it)),
        "range": (range(3), lambda it: FEATURES * it[2]),
        "bytes": (b"a", lambda it: FEATURES * len(it.decode())),
        "0-d array": (np.array(2.0), lambda it: FEATURES * float(it)),
        "tensor": (FEATURES, lambda it: it),
        "sparse tensor": (FEATURES.to_sparse(), lambda it: it.to_dense()),
        "0-d tensor": (torch.tensor(2.0), lambda it: FEATURES * it),
        "0-d tensors": ([torch.tensor(2.0)], lambda it: FEATURES * it[0]),
        "number": (3, lambda it: FEATURES * it),
        "none": (None, lambda it: FEATURES),
        "empty dict": ({}, lambda it: FEATURES + len(it)),
        "empty list": ([], lambda it: FEATURES + len(it)),
        "no rows": ([torch.empty(0, 4)], lambda it: FEATURES + it[0].sum()),
    },
)
def test_any_batch(generation, batch_and_reader):
    batch, read = batch_and_reader

    def step(given, batch):
        return plain_step(given, read(batch), LABELS)

    def runner(given):
        return own_runner(generation, lambda it, trains: step(given, it) if trains else 1.0)

    assert_trains_like_a_plain_loop(generation, lambda: parts(lambda: [batch] * 2), runner, step)


# Optimizers and schedulers


class WithoutRate(optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter -= parameter.grad.sign() / 100


class RateOfNone(WithoutRate):
    def __init__(self, parameters):
        optim.Optimizer.__init__(
            self, parameters, {"lr": None, "betas": None, "weight_decay": None}
        )


class Wrapping(optim.Optimizer):
    """As Lookahead is usually written: it never calls its parent's constructor."""

    def __init__(self, parameters):
        self.inner = optim.SGD(parameters, 0.1)
        self.param_groups, self.state = self.inner.param_groups, self.inner.state

    def step(self, closure=None):
        return self.inner.step(closure)

    def zero_grad(self):
        self.inner.zero_grad()

    def state_dict(self):
        return self.inner.state_dict()

    def load_state_dict(self, state):
        self.inner.load_state_dict(state)
        self.param_groups, self.state = self.inner.param_groups, self.inner.state


@cases(
    "optimizer",
    {
        "no momentum": optim.Adagrad,
        "no weight decay": optim.Rprop,
        "no rate": WithoutRate,
        "rate of None": RateOfNone,
        "tensor rate": lambda it: optim.Adam(it, torch.tensor(0.1)),
        "tensor betas": lambda it: optim.Adam(it, betas=(torch.tensor(0.8), torch.tensor(0.9))),
        "fused": lambda it: optim.Adam(it, fused=True),
        "factored": optim.Adafactor,
        "wrapper": Wrapping,
        "empty first group": lambda it: optim.SGD([{"params": []}, {"params": it}], 0.1),
    },
)
def test_any_optimizer(generation, optimizer):
    assert_trains_like_a_plain_loop(generation, lambda: parts(optimizer=optimizer))


def test_a_wrapping_optimizer_resumes(generation):
    saved = parts(optimizer=lambda it: optim.SGD(it, 0.5))["optimizer"].state_dict()
    optimizer = parts(optimizer=Wrapping)["optimizer"]
    unpack = module(generation, "utils").unpack_checkpoint
    unpack({"optimizer_state_dict": saved}, optimizer=optimizer)
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_a_sparse_optimizer(generation):
    def make():
        loader = [(LABELS, LABELS)] * 2
        return parts(
            lambda: loader, optim.SparseAdam, model=lambda: nn.Embedding(3, 3, sparse=True)
        )

    assert_trains_like_a_plain_loop(generation, make)


def test_an_optimizer_with_a_closure(generation):
    def runner(given):
        return own_runner(generation, lambda it, trains: plain_step(given, *it) if trains else 1.0)

    def make():
        return parts(optimizer=lambda it: optim.LBFGS(it, 0.1, max_iter=2))

    assert_trains_like_a_plain_loop(generation, make, runner)


def both(optimizer):
    return [lr.ConstantLR(optimizer, 0.5, 1), lr.ExponentialLR(optimizer, 0.5)]


@cases(
    "scheduler",
    {
        "lambda": lambda it: lr.LambdaLR(it, lambda epoch: 1 / (epoch + 1)),
        "multiplicative": lambda it: lr.MultiplicativeLR(it, lambda epoch: 0.5),
        "step": lambda it: lr.StepLR(it, 1),
        "multi-step": lambda it: lr.MultiStepLR(it, [1]),
        "constant": lambda it: lr.ConstantLR(it, total_iters=1),
        "linear": lr.LinearLR,
        "exponential": lambda it: lr.ExponentialLR(it, 0.5),
        "polynomial": lr.PolynomialLR,
        "cosine": lambda it: lr.CosineAnnealingLR(it, 3),
        "restarts": lambda it: lr.CosineAnnealingWarmRestarts(it, 2),
        "cyclic": lambda it: lr.CyclicLR(it, 0.01, 0.1, 2),
        "one cycle": lambda it: lr.OneCycleLR(it, 0.1, 10),
        "sequential": lambda it: lr.SequentialLR(it, both(it), [1]),
        "chained": lambda it: lr.ChainedScheduler(both(it)),
        "plateau": lr.ReduceLROnPlateau,
        "averaging": lambda it: optim.swa_utils.SWALR(it, 0.01, 2),
    },
)
def test_any_scheduler(generation, scheduler):
    assert_trains_like_a_plain_loop(generation, lambda: parts(scheduler=scheduler))


def test_a_scheduled_tensor_rate(generation):
    def make():
        return parts(
            optimizer=lambda it: optim.Adam(it, torch.tensor(0.1)),
            scheduler=lambda it: lr.StepLR(it, 1),
        )

    assert_trains_like_a_plain_loop(generation, make)


# Metric functions


@cases(
    "convert",
    {
        "float": float,
        "int": int,
        "bool": bool,
        "NumPy float": np.float32,
        "NumPy int": np.int64,
        "NumPy bool": np.bool_,
        "0-d array": np.array,
        "array of one": lambda it: np.array([it]),
        "0-d tensor": torch.tensor,
        "bool tensor": lambda it: torch.tensor(bool(it)),
        "tensor of one": lambda it: torch.tensor([[it]], dtype=torch.bfloat16),
        "tensor with a gradient": lambda it: torch.tensor(float(it), requires_grad=True),
    },
)
def test_any_metric_function(generation, convert):
    answers = iter([0, 0, 1, 0])  # two training batches, then two for validation
    metric = metric_callback(generation, "own", lambda *_: convert(next(answers)))
    given = parts(lambda: DataLoader(ROWS, 5))
    runner = train(generation, given, metric="own", callbacks=[metric], logdir="logs")
    assert valid_metrics(generation, runner)["own"] == 0.5
