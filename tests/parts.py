"""A small task, and the plain PyTorch loop that runners are held against."""

import copy
import random

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def rows(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(count, 4, generator=generator)
    return TensorDataset(features, features[:, :3].argmax(dim=1))


def make_model(dropout=0.2):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, 3))


def make_loaders():
    """Five training batches, and two for validation."""
    return {
        "train": DataLoader(rows(40), batch_size=8, shuffle=True),
        "valid": DataLoader(rows(12, seed=1), batch_size=8),
    }


def worsening_loaders():
    """The validation labels are wrong, so the first epoch is the best."""
    features, labels = rows(40).tensors
    wrong = TensorDataset(features, (labels + 1) % 3)
    return {"train": DataLoader(rows(40), batch_size=8), "valid": DataLoader(wrong, batch_size=8)}


def training(lr=0.2, **changes):
    """Arguments for any generation's `train`."""
    model = changes.pop("model", None) or make_model()
    return {
        "model": model,
        "criterion": nn.CrossEntropyLoss(),
        "optimizer": torch.optim.SGD(model.parameters(), lr=lr, momentum=0.5),
        "loaders": make_loaders(),
        **changes,
    }


def plain_loop(arguments, epochs, before_step=lambda model: None, first_epoch=1):
    """The weights after each epoch. 19.11 and 22.04 both seed epoch n with 42 + n."""
    model, optimizer, history = arguments["model"], arguments["optimizer"], []
    for epoch in range(first_epoch, first_epoch + epochs):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(42 + epoch)
        model.train()
        for features, labels in arguments["loaders"]["train"]:
            arguments["criterion"](model(features), labels).backward()
            before_step(model)
            optimizer.step()
            optimizer.zero_grad()
        history.append(copy.deepcopy(model.state_dict()))
    return history


def assert_same(model_or_weights, expected):
    is_model = isinstance(model_or_weights, nn.Module)
    weights = model_or_weights.state_dict() if is_model else model_or_weights
    torch.testing.assert_close(dict(weights), dict(expected), rtol=0, atol=0)


def scalars(run):
    """{tag: [(step, value), ...]} of one TensorBoard run."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run)).Reload()
    tags = events.Tags()["scalars"]
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in tags}
