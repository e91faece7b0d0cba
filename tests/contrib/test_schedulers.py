import io

import numpy as np
import pytest
import torch
from bridge.compat.v22.contrib.schedulers import OneCycleLRWithWarmup

from bridge.errors import UsageError


def build(kind=torch.optim.SGD, **settings):
    optimizer = kind([torch.nn.Parameter(torch.ones(1))], lr=0.1)
    return OneCycleLRWithWarmup(optimizer, **{"num_steps": 3, "lr_range": (1, 0), **settings})


def next_rate(scheduler):
    scheduler.optimizer.step()
    scheduler.step()
    return scheduler.optimizer.param_groups[0]["lr"]


def test_a_saved_schedule_loads_without_unpickling_and_goes_on():
    first, second = build(num_steps=np.int64(3)), build()
    first.recalculate(3, 1)
    file = io.BytesIO()
    torch.save([first.state_dict(), first.optimizer.state_dict()], file)
    file.seek(0)

    second.load_state_dict(torch.load(file, weights_only=True)[0])

    assert next_rate(second) == 0.5  # the fifth of nine points from 1 to 0


def test_catalysts_numpy_state_loads_and_gives_python_floats():
    scheduler = build()
    arrays = {"learning_rates": np.array([0.4, 0.3, 0.2]), "momentums": np.array([0.5, 0.6, 0.7])}

    scheduler.load_state_dict({**arrays, "last_epoch": 1, "_last_lr": [np.float64(0.3)]})

    values = [*scheduler.get_last_lr(), next_rate(scheduler), *scheduler.get_momentum()]
    assert values == [0.3, 0.2, 0.7]
    assert {type(value) for value in values} == {float}


def test_an_optimizer_without_momentum_is_scheduled():
    scheduler = build(torch.optim.Adagrad)

    assert next_rate(scheduler) == 0.5
    assert "momentum" not in scheduler.optimizer.param_groups[0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lr_range": (1,)}, "lr_range"),
        ({"warmup_steps": 1, "warmup_fraction": 0.5}, "only one"),
        ({"decay_fraction": 1.0}, "below 1"),
        ({"warmup_steps": 2, "decay_steps": 2}, "num_steps"),
    ],
)
def test_an_impossible_schedule_is_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        build(**settings)
