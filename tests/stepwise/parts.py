"""A small pipeline, and the same training as a plain PyTorch loop."""

import itertools
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from bridge.stepwise import BasicPipeline, basic_validate, get_basic_grad_fn


class Batcher:
    def __init__(self, seed, shuffle=False):
        self.rows = torch.randn(48, 5, generator=torch.Generator().manual_seed(seed))
        self.shuffle, self.terminations = shuffle, 0

    def __call__(self, size):
        rows = self.rows[torch.randperm(48)] if self.shuffle else self.rows
        for batch in rows.split(size):
            yield (batch[:, :4],), (batch[:, 4:],)

    def terminate(self):
        self.terminations += 1


def make_pipeline(kind=BasicPipeline, size=16, random=True, seed=0):
    torch.manual_seed(seed)
    net = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.3 * random), nn.Linear(8, 1))
    loss, optimizer = nn.MSELoss(reduction="none"), torch.optim.SGD(net.parameters(), 0.1, 0.9)
    batchers = Batcher(1, random), Batcher(2, random)
    validate, clip = basic_validate(net, loss), get_basic_grad_fn(net, 0.5)
    return kind("toy", net, *batchers, size, validate, loss, optimizer, clip)


def plain_loop(pipeline, steps, period, bf16=False):
    """The final weights and each step's loss. Takes only the parts of the pipeline."""
    net, size, losses = pipeline._net, pipeline._batch_size, []
    batches = (batch for _ in itertools.count() for batch in pipeline._train_batcher(size))
    for step in range(1, steps + 1):
        (features,), (targets,) = next(batches)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            output = net(features)
        loss = (output.float() - targets).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.5)
        pipeline._opt.step()
        net.zero_grad()
        losses.append(loss.item())
        if step % period == 0 or step == steps:
            list(pipeline._val_batcher(size))  # draws its order
    return net.state_dict(), losses


def saved_steps(folder="run"):
    return sorted(int(it.name.rpartition("-")[2]) for it in Path(folder, "ckpt").iterdir())


def curve(tag, folder="run"):
    events = EventAccumulator(str(Path(folder, "log"))).Reload()
    return {event.step: event.value for event in events.Scalars(tag)}
