"""Samplers, datasets, readers and transforms. Each row ends with the generators' next draws."""

import random

import numpy as np
import probe
import torch
from catalyst import data

from tables.homes import DATA, RELEASE

LABELS = [17, 1, 17, 8, 8, 17, 1, 17, 33, 17, 8, 17, 33, 17, 1, 17, 17, 8, 17, 17]


def row(label, observe):
    random.seed(3)
    np.random.seed(4)
    torch.manual_seed(5)
    probe.record(label, [observe(), random.random(), np.random.rand(), torch.rand(1)])


def epochs(label, sampler, count=3):
    row(label, lambda: [[len(sampler), list(sampler)] for _ in range(count)])


def items(dataset, passes=1):
    return [dataset[index] for _ in range(passes) for index in range(len(dataset))]


def opened(annotation):
    return {"x": annotation["x"] + random.random()}


def jittered(sample):
    return {"x": sample["x"] + random.random()}


def both_generations(home, datasets):
    for mode in ("downsampling", "upsampling", 4):
        epochs(f"BalanceClassSampler {mode}", data.BalanceClassSampler(LABELS, mode))
    epochs("BalanceClassSampler text", data.BalanceClassSampler(list("bacbbabcb"), "upsampling"))
    for shuffle in (None, "per_epoch", "per_mini_epoch"):
        for length, drop_last in ((10, False), (10, True), (8, False), (3, False)):
            sampler = data.MiniEpochSampler(length, 4, drop_last, shuffle)
            epochs(f"MiniEpochSampler {length} {drop_last} {shuffle}", sampler, 5)

    rows = [{"x": x} for x in range(3)]
    row("ListDataset", lambda: items(datasets.ListDataset(rows, opened, jittered), 2))
    row("PathsDataset", lambda: items(datasets.PathsDataset(["a/x", "bb/y"], dict, len)))
    first, second = [{"a": {"p": 1, "q": 2}, "b": 3}], [{"a": {"q": 4}, "b": {"r": 5}}]
    merged = datasets.MergeDataset(first, second, dict_transform=lambda it: {**it, "n": len(it)})
    row("MergeDataset", lambda: [items(merged), first])

    batch = [{"id": [1, 2], "x": np.ones(2)}, {"id": [3], "x": np.zeros(2)}]
    collated = home.FilteringCollateFn("id")(batch)
    probe.record("FilteringCollateFn", [collated, [type(it).__name__ for it in collated.values()]])
    probe.record("FilteringCollateFn tuples", home.FilteringCollateFn()([(1, 2.0), (3, 4.0)]))

    reader = home.ReaderCompose(
        [
            home.ScalarReader("y", "plain"),
            home.ScalarReader("absent", "default", np.int64, -1),
            home.ScalarReader("y", "smooth", np.int64, one_hot_classes=4, smoothing=0.3),
            home.LambdaReader("text", "number", int, base=2),
        ]
    )
    sample = reader({"y": "2", "text": "101"})
    probe.record("readers", [sample, [np.asarray(it).dtype for it in sample.values()]])


def only_19():
    from catalyst.data.augmentor import Augmentor, AugmentorKeys
    from catalyst.dl.utils import get_loader

    epochs("BalanceClassSampler misspelt", data.BalanceClassSampler(LABELS, "downsample"))
    rows = [{"x": x} for x in range(4)]
    augmentor = Augmentor("x", lambda x, by: x * by, {"by": 2})
    for name, transform in (("fresh", jittered), ("in place", augmentor)):
        for cached in (False, True):
            dataset = data.ListDataset(rows, opened, transform, 0.6, cached)
            row(f"cache {name} {cached}", lambda it=dataset: [it[n % 4]["x"] for n in range(16)])
    keys = AugmentorKeys({"x": "a", "y": "b"}, lambda a, b: {"a": a + b, "b": a - b})
    probe.record("AugmentorKeys", keys({"x": 5, "y": 2, "z": 0}))
    reader = data.ReaderCompose([data.LambdaReader("raw", "x")], mixins=[augmentor, augmentor])
    probe.record("mixins", reader({"raw": 3}))
    loader = get_loader(rows, opened, batch_size=3, num_workers=0, shuffle=True, drop_last=True)
    row("get_loader", lambda: list(loader))


def samplers_22(contrib):
    if RELEASE >= (21, 7):
        epochs("BatchBalanceClassSampler", data.BatchBalanceClassSampler(LABELS, 3, 3))
        epochs("BatchBalanceClassSampler 4", data.BatchBalanceClassSampler(LABELS, 2, 2, 4))
    for p, k in ((2, 3), (3, 5)):
        sampler = contrib.BalanceBatchSampler(LABELS, p, k)
        epochs(f"BalanceBatchSampler {p}", sampler)
        probe.record(f"its batches {p}", [sampler.batch_size, sampler.batches_in_epoch])
    for options in ({}, {"exp_lambda": 0.5, "start_epoch": 1, "max_d": 2, "mode": 3}):
        sampler = DATA.DynamicBalanceClassSampler(LABELS, ignore_warning=True, **options)
        epochs(f"DynamicBalanceClassSampler {options}", sampler, 4)
    for rank, shuffle in ((0, True), (2, True), (2, False)):
        wrapper = data.DistributedSamplerWrapper(data.BalanceClassSampler(LABELS), 3, rank, shuffle)
        wrapper.set_epoch(2)
        epochs(f"DistributedSamplerWrapper {rank} {shuffle}", wrapper)
    padded = [((torch.arange(200) < 37 * n % 200).long(),) for n in range(14)]
    for drop_last in (False, True):
        sampler = DATA.DynamicLenBatchSampler(torch.utils.data.RandomSampler(padded), 3, drop_last)
        epochs(f"DynamicLenBatchSampler {drop_last}", sampler, 2)


def triplets_22(contrib):
    labels = [9, 1] * 3 + [4, 4, 0, 0, 0, 4] + [9, 1, 4, 0] * 2
    points = probe.digits(0, 20).tensors[0][:, 18:22]
    samplers = {
        "all": contrib.AllTripletsSampler(12),
        "hard": contrib.HardTripletsSampler(),
        "hard on the sphere": contrib.HardTripletsSampler(norm_required=True),
        "cluster": contrib.HardClusterSampler(),
    }
    for name, sampler in samplers.items():
        for kind, values in (("distinct", points + 0.1), ("tied", points.round() + 1)):

            def observe(sampler=sampler, values=values):
                features = values.clone().requires_grad_()
                triplets = sampler.sample(features, torch.tensor(labels)[:, None])
                torch.nn.functional.triplet_margin_loss(*triplets).backward()
                return [triplets, features.grad]

            row(f"triplets {name} {kind}", observe)


def datasets_22(contrib):
    row("NumpyDataset", lambda: items(contrib.NumpyDataset(np.eye(2), "x", jittered)))
    wrap = data.SelfSupervisedDatasetWrapper
    row("views", lambda: items(wrap([({"x": 1}, 7)], jittered, transform_original=opened)))
    row("two sides", lambda: items(wrap([{"x": 1}], None, jittered, len, is_target=False)))
    probe.record("LambdaReader of a row", contrib.LambdaReader(None, lambda_fn=sorted)({"a": 1}))
    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20
    steps = [contrib.ImageToTensor(), contrib.NormalizeImage((0.1, 0.2, 0.3), (0.5, 1, 2))]
    probe.record("Compose", contrib.Compose(steps)(pixels))
    probe.record("ImageToTensor floats", contrib.ImageToTensor()(pixels[..., 0] / 2))


def shards_21():
    from catalyst.data.ddp_loader import prepare_ddp_loader

    for size in (1, 5, 12, 13, 16, 17):
        for drop_last in (False, True):
            loader = torch.utils.data.DataLoader(range(size), 2, True, drop_last=drop_last)
            for rank in range(3):
                epochs(f"shard {size} {drop_last} {rank}", prepare_ddp_loader(loader, 3, rank), 1)


if RELEASE < (20,):
    both_generations(data, data.dataset)
    only_19()
elif RELEASE < (22,):
    both_generations(DATA, DATA)
    samplers_22(DATA)
    triplets_22(DATA)
    if RELEASE >= (21, 12):
        datasets_22(DATA)
        shards_21()
else:
    from catalyst.contrib import data as contrib_data

    both_generations(contrib_data, contrib_data)
    for table in (samplers_22, triplets_22, datasets_22):
        table(contrib_data)
