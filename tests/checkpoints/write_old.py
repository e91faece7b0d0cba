"""Writes the files in `old/` with a real release. For each of 19.11.1, 20.12, 21.12 and 22.4:

    tests/parity/oracle/catalyst RELEASE tests/checkpoints/write_old.py

The release trains for two epochs and saves by its own CheckpointCallback, on today's PyTorch:

    plain    as it is
    gpu      no GPU wrote this one: each storage's location is rewritten to `cuda:1` as it is saved
    before   in the format before PyTorch 1.6, with NumPy 1's module names put in afterwards
    wrapped  a dict of models, each of them inside a DataParallel

`RELEASE.json` holds the weights that the model had in memory at the end. `22.4_ranked/` is what
that release leaves of a run whose first epoch is the best.
"""

import functools
import json
import os
import tempfile
from collections import OrderedDict, defaultdict
from pathlib import Path

import numpy as np
import torch
from catalyst import dl
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

RELEASE = os.environ["ORACLE_RELEASE"]
GENERATION = int(RELEASE[:2])
OLD = Path(__file__).resolve().parent / "old"
STOCK_SAVE, STOCK_TAG = torch.save, torch.serialization.location_tag


class Pair(nn.ModuleDict):
    def forward(self, features):
        return self["net"](features)


def train(logdir, wrapped):
    torch.manual_seed(0)
    net = nn.Linear(4, 3)
    features = torch.randn(16, 4)
    loader = DataLoader(TensorDataset(features, features[:, :3].argmax(dim=1)), 8)
    optimizer = torch.optim.Adam(net.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], gamma=0.5)
    # What users kept on a scheduler went into its state, in every release.
    scheduler.notes = {
        "auc": np.float64(0.5),
        "counts": np.arange(3),
        "history": defaultdict(list, loss=[np.float32(2)]),
        "data": Path("data/train"),
    }
    options = {"logdir": logdir}
    if GENERATION == 21:
        options |= {"valid_loader": "valid", "valid_metric": "loss", "minimize_valid_metric": True}
    if GENERATION == 22:
        options = {"callbacks": [dl.CheckpointCallback(logdir, mode="runner")]}
    dl.SupervisedRunner().train(
        model=Pair({"net": nn.DataParallel(net)}) if wrapped else net,
        criterion=nn.CrossEntropyLoss(),
        optimizer=optimizer,
        scheduler=scheduler,
        loaders=OrderedDict(train=loader, valid=loader),
        num_epochs=2,
        **options,
    )
    name = "runner.last.pth" if GENERATION == 22 else "checkpoints/last_full.pth"
    return net, Path(logdir, name).read_bytes()


weights = {}
for kind in ("plain", "gpu", "before", "wrapped"):
    torch.save = functools.partial(STOCK_SAVE, _use_new_zipfile_serialization=kind != "before")
    torch.serialization.location_tag = (lambda _: "cuda:1") if kind == "gpu" else STOCK_TAG
    if GENERATION == 20:  # it bound `torch.save` as a default argument
        from catalyst.utils import save_checkpoint

        save_checkpoint.__defaults__ = (*save_checkpoint.__defaults__[:-1], torch.save)
    with tempfile.TemporaryDirectory() as folder:
        net, content = train(folder, wrapped=kind == "wrapped")
    if kind == "before":
        content = content.replace(b"cnumpy._core.", b"cnumpy.core.")
    (OLD / f"{RELEASE}_{kind}.pth").write_bytes(content)
    weights[kind] = {name: it.tolist() for name, it in net.state_dict().items()}
assert all(it == weights["plain"] for it in weights.values())
(OLD / f"{RELEASE}.json").write_text(json.dumps(weights["plain"]) + "\n")

if GENERATION == 22:
    os.chdir(OLD)
    torch.manual_seed(0)
    net, loader = nn.Linear(4, 3), DataLoader(TensorDataset(torch.ones(1, 4), torch.tensor([0])))
    dl.SupervisedRunner().train(
        model=net,
        criterion=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.1),
        loaders={"train": loader},
        num_epochs=2,
        callbacks=[dl.CheckpointCallback("22.4_ranked", "train", "loss", False, save_last=False)],
    )
