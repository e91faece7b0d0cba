"""The data classes and helpers that changed within a generation, by the rules of each release."""

import os
import random
from pathlib import Path

import numpy as np
import PIL.Image
import probe
import torch
from torch import nn
from torch.utils.data import DataLoader

from tables.homes import DATA, RELEASE, UTILS

PIXELS = np.arange(24, dtype=np.uint8).reshape(2, 3, 4) * 10


def row(label, observe):
    random.seed(3)
    np.random.seed(4)
    torch.manual_seed(5)
    probe.record(label, [observe(), random.random(), np.random.rand(), torch.rand(1)])


def typed(value):
    return [type(value).__name__, str(getattr(value, "dtype", None)), value]


def samples():
    sampler = DATA.MiniEpochSampler(3, 5, shuffle="per_mini_epoch")
    row("MiniEpochSampler", lambda: [list(sampler), list(sampler)])
    row("ListDataset", lambda: DATA.ListDataset([1], lambda it: {"x": it + random.random()})[0])
    labels = (2, -1) if RELEASE < (19, 8, 7) else (2,)
    reader = DATA.ScalarReader("y", "y", np.int64, one_hot_classes=3)
    probe.record("ScalarReader", [reader({"y": label}) for label in labels])
    function = {"encode_fn" if RELEASE <= (20, 1) else "lambda_fn": abs}
    probe.record("LambdaReader", DATA.LambdaReader("a", "b", **function)({"a": -1}))


def augmentors():
    double = DATA.Augmentor("x", lambda image, by: {"out": image * by}, "image", "out", by=2)
    steps = DATA.AugmentorCompose({"x": double, "y": lambda it: {"y": len(it), "z": 0}})
    probe.record("AugmentorCompose", steps({"x": 3, "y": 5, "w": 7}))
    swap = DATA.AugmentorKeys(["a", "b"], lambda a, b: {"a": b, "b": a})
    probe.record("AugmentorKeys", swap({"a": 1, "b": 2}))


def helpers():
    probe.record("hash", [UTILS.get_hash({"a": [1, (2,)]}), UTILS.get_short_hash([3])])
    moved = UTILS.any2device((np.arange(2), np.ones(1)), "cpu")
    probe.record("any2device", [typed(it) for it in moved])
    if RELEASE < (20, 3, 2):
        probe.record("geometric_cumsum", UTILS.geometric_cumsum(0.5, np.arange(6).reshape(3, 2)))
    if RELEASE >= (19, 8, 4):
        os.environ["CUDA_VISIBLE_DEVICES"] = "2,0"
        probe.record("gpus", [typed(it) for it in UTILS.get_available_gpus()])
        del os.environ["CUDA_VISIBLE_DEVICES"]
    if (19, 12, 3) <= RELEASE < (21, 11):
        batch = {"a": 1, "b": 2, "__all__": 3}
        keys = ("a", ["b"], {"a": "c"}, None, "__all__")
        probe.record("keys", [UTILS.get_dictkey_auto_fn(key)(batch, key) for key in keys])
    if RELEASE >= (20, 2, 3):
        names = UTILS.get_fn_argsnames(lambda a, b=1, *, c=2: None, exclude=["a"])
        probe.record("signature", [names, UTILS.get_fn_default_params(lambda a, b=1, *, c=2: None)])
        os.environ.update(RANK="3", WORLD_SIZE="4", MASTER_PORT="1234")
        row("get_distributed_params", lambda: list(UTILS.get_distributed_params().items()))


def files():
    Path("tree/cats/deep").mkdir(parents=True)
    for name in ("cats/a.png", "cats/deep/b.png"):
        PIL.Image.fromarray(PIXELS).save(f"tree/{name}")
    folder = {"datapath" if RELEASE < (20, 1, 3) else "rootpath": "tree"}
    if not (20, 5) <= RELEASE <= (20, 7):  # which cannot import it without albumentations
        probe.record("ImageReader", DATA.ImageReader("p", "x", **folder)({"p": "cats/a.png"}))
    probe.record("imread", UTILS.imread("tree/cats/a.png").shape)
    probe.record("create_dataset", dict(UTILS.create_dataset("tree/*")))
    if RELEASE >= (19, 12, 3):
        probe.record("recursive", dict(UTILS.create_dataset("tree/*", "*.png", recursive=True)))
    Path("rows.csv").write_text('label,tag\na-b,"c,d"\n')
    if RELEASE < (21,):
        rows, *parts = UTILS.read_csv_data(in_csv_train="rows.csv")
        probe.record("read_csv_data", parts)
        probe.record("separate_tags", UTILS.separate_tags(rows).to_numpy().tolist())


def pictures():
    image = torch.linspace(-1, 1, 12).view(3, 2, 2)
    second = (0.1, 0.2, 0.3) if RELEASE < (20, 1, 3) else False
    probe.record("tensor_to_ndimage", UTILS.tensor_to_ndimage(image, second))
    if RELEASE >= (20, 1, 3):
        probe.record("in place", UTILS.tensor_to_ndimage(image[None], move_channels_dim=False))
    if RELEASE <= (19, 9, 5):
        masks = [PIXELS[..., 0] > 150, PIXELS[..., 0] == 0]
        probe.record("overlay", UTILS.binary_mask_to_overlay_image(PIXELS[..., :3], masks))


def first_release():
    from catalyst.data import functional

    x = torch.arange(6.0).view(3, 2).requires_grad_()
    row("mixup", lambda: functional.mixup(np.eye(3), alpha=0.4, share_lambda=False))
    row("its gradient", lambda: torch.autograd.grad(functional.mixup_torch(x, alpha=2).sum(), x))


class Two(nn.Linear):
    def forward(self, first, second):
        return super().forward(first) - second


def tracing():
    from catalyst.dl import SupervisedRunner

    torch.manual_seed(0)
    model, batch = Two(2, 2), {"second": torch.ones(1, 2), "first": torch.rand(1, 2)}
    if RELEASE >= (20, 5, 1):
        traced = UTILS.trace_model(model, lambda it, inputs: it(**inputs), batch, mode="train")
        UTILS.save_traced_model(traced, "logs", mode="train", checkpoint_name="best")
        (path,) = Path("logs").rglob("*.pth")
        probe.record("saved", [str(path), UTILS.load_traced_model(path)(*batch.values())])
    else:
        model, batch = nn.Linear(2, 2), {"features": batch["first"]}
        traced = UTILS.trace_model(model, SupervisedRunner(model, "cpu"), batch)
    state = [model.training, model.weight.requires_grad, list(traced.state_dict())]
    probe.record("trace_model", [traced(*batch.values()), state])
    probe.record("get_trace_name", UTILS.get_trace_name("encode", "train", True, None, "last"))


def metric_learning():
    loader = DataLoader(range(14), 2, shuffle=True)
    limit = DATA.BatchLimitLoaderWrapper
    row("limit", lambda: [list(it) for it in [limit(loader, 3)] * 2])
    points = probe.digits(0, 8).tensors[0]
    normed = {"need_norm" if RELEASE == (20, 7) else "norm_required": True}
    probe.record("hard", DATA.HardTripletsSampler(**normed).sample(points, [0, 1] * 4)[1].sum(1))


def mnist():
    from catalyst.contrib.datasets import mnist

    for folder, first in (("MNIST", 2), ("MnistMLDataset", 3)):
        Path(folder, "processed").mkdir(parents=True)
        for name in ("training.pt", "test.pt"):
            stored = (torch.tensor(PIXELS).view(6, 2, 2), torch.arange(6) + first)
            torch.save(stored, f"{folder}/processed/{name}")
    probe.record("MNIST", typed(mnist.MNIST(".")[1][0]))
    probe.record("its transforms", mnist.MNIST(".", False, np.flipud, str)[2])
    if RELEASE >= (20, 8):
        steps = DATA.Compose([DATA.ToTensor(), DATA.Normalize((0.1,), (0.3,))])
        training = mnist.MnistMLDataset(root=".", transform=steps)
        probe.record("MnistMLDataset", [training.get_labels(), training[0]])
        retrieval = mnist.MnistQGDataset(".", steps, 0.4)
        probe.record("MnistQGDataset", [len(retrieval), retrieval.query_size, retrieval[0]])


for table, first, last in (
    (samples, (19,), (22,)),
    (helpers, (19,), (22,)),
    (files, (19,), (21, 10)),
    (pictures, (19,), (20, 12)),
    (first_release, (19,), (19, 6, 3)),
    (tracing, (19, 11, 4), (20, 12)),
    (augmentors, (20, 1, 3), (21, 10)),
    (mnist, (20, 7), (21, 10)),
    (metric_learning, (20, 7), (22,)),
):
    if first <= RELEASE <= last:
        table()
