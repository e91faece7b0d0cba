"""General helpers that need no files."""

import argparse
import collections
import functools

import catalyst.utils
import numpy as np
import probe
import torch
from torch import nn

from tables.homes import RELEASE, UTILS

utils = UTILS if (20,) < RELEASE < (22,) else catalyst.utils
FEATURES, TARGETS = probe.digits(0, 40).tensors


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(64, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Linear(6, 4))


def kinds(value):
    if isinstance(value, dict):
        return {key: kinds(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(kinds, value)]
    return [type(value).__name__, getattr(value, "dtype", None), value]


def both_generations(contrib, inner_init):
    nested = {"b": [1, (2.5, None)], "a": {"s": {3, 1}, "f": frozenset("xy")}}
    probe.record("hashes", [utils.get_hash(nested), utils.get_short_hash([nested])])
    probe.record(
        "flatten", list(utils.flatten_dict({"a": {"b": {"c": 1}}, "d": {}}, "p", ".").items())
    )
    texts = collections.OrderedDict(x="a-b-c", y={"z": "d+e+f"})
    split = utils.maybe_recursive_call(texts, "split", {"x": "-", "y": {"z": ["+"]}}, maxsplit=1)
    probe.record("maybe_recursive_call", [split, type(split).__name__])
    probe.record("pairs", [list(utils.pairwise("abc")), utils.make_tuple(3), utils.make_tuple([1])])
    parser = argparse.ArgumentParser()
    utils.boolean_flag(parser, "dry-run", default=None, shorthand="d")
    probe.record("flag", [vars(parser.parse_args(it)) for it in ([], ["-d"], ["--no-dry-run"])])
    records = np.array([(1, [2, 3])], dtype=[("n", "i8"), ("v", "f8", 2)])
    batch = {"a": (np.arange(2), "text", np.ones(1, bool)), "b": records, "c": TARGETS[:2]}
    probe.record("any2device", kinds(utils.any2device(batch, "cpu")))
    probe.record("one hot", kinds([contrib.get_one_hot(1, 3), contrib.get_one_hot(0, 3, 0.2)]))
    probe.record("packing", contrib.unpack(contrib.pack({"a": np.arange(2)})))

    target, source = network(1), network(2)
    source(FEATURES)
    if RELEASE != (20, 12):
        utils.soft_update(target, source, 0.3)
        probe.record("soft_update", probe.fingerprint(target))
    for nonlinearity, options in (
        (None, {"gain": 2}),
        ("Tanh", {}),
        (nn.ELU, {}),
        (nn.LeakyReLU(), {"a": 0.5, "mode": "fan_out"}),
    ):
        model = network().apply(inner_init(nonlinearity, **options))
        probe.record(f"inner init {options}", probe.fingerprint(model))
    probe.record("outer_init", probe.fingerprint(network().apply(contrib.outer_init)))
    probe.record("output", contrib.get_network_output(lambda *it: it, (2,), {"k": (1, 2)}))


def only_19():
    for name, options in {
        "constant_init": {"val": 2},
        "uniform_init": {"a": -2},
        "normal_init": {"std": 3},
        "xavier_init": {"gain": 2, "distribution": "uniform"},
        "kaiming_init": {},
    }.items():
        layer = network()[0]
        getattr(utils, name)(layer, bias=0.5, **options)
        probe.record(name, probe.fingerprint(layer))
    probe.record("bias_init_with_prob", utils.bias_init_with_prob(0.01))
    x = torch.tensor([[-90.0, 0.0, 0.5], [90.0, -1.0, 2.0]], requires_grad=True)
    softened = utils.log1p_exp(x)
    probe.record("log1p_exp", [softened, torch.autograd.grad(softened.sum(), x)])
    probe.record("ce_with_logits", utils.ce_with_logits(x, FEATURES[:2, 2:5]))
    sample = utils.normal_sample(x, x.abs() + 1)
    probe.record("normal", [sample, utils.normal_logprob(x, x.abs() + 1, sample)])
    probe.record("np_softmax", utils.np_softmax(np.array([1.0, 3.0, 800.0]) / 400))
    probe.record("geometric_cumsum", utils.geometric_cumsum(0.5, np.arange(6).reshape(3, 2)))
    columns = utils.append_dict({"a": np.eye(2), "b": np.arange(2)}, {"a": [[5, 6]], "b": [7]})
    probe.record("structured", kinds(utils.structed2dict(utils.dict2structed(columns))))
    probe.record("Seeder", [utils.Seeder(3)(2), utils.Seeder(3, max_seed=10)(4)])
    model = network()
    utils.set_requires_grad(model[0], 0)
    probe.record("optimizable", [it.shape for it in utils.get_optimizable_params(model)])
    with utils.get_pool(0) as pool:
        probe.record("pool", utils.tqdm_parallel_imap(abs, [-1, 2], pool, pbar=None))
    image = utils.tensor_from_rgb_image(np.linspace(-3, 3, 12, dtype="f4").reshape(2, 2, 3))
    restored = [
        utils.tensor_to_ndimage(image),
        utils.tensor_to_ndimage(image[None], dtype=np.uint8),
    ]
    probe.record("images", kinds([image, *restored]))


def models_22(contrib):
    for mode in ("replace", "add"):
        np.random.seed(1)
        batch = [FEATURES[:3, 2:6].view(3, 2, 2), TARGETS[:3]]
        probe.record(f"mixup {mode}", [utils.mixup_batch(batch, 0.7, mode), np.random.rand()])
    for name, options in {
        "l1_unstructured": {"keys_to_prune": ["weight", "bias"]},
        "random_unstructured": {},
        "ln_structured": {"layers_to_prune": ["0"], "dim": 1, "l_norm": 2},
        "random_structured": {"layers_to_prune": ["3"], "dim": 0},
    }.items():
        model = network()
        utils.prune_model(model, name, 0.4, **options)
        masked = probe.fingerprint(model)
        utils.remove_reparametrization(model, ["weight"], ["0", "3"])
        probe.record(name, [masked, sorted(model.state_dict()), probe.fingerprint(model)])
    traced = utils.trace_model(network().eval(), FEATURES)
    probe.record("trace_model", [list(traced.state_dict()), traced(FEATURES[:2])])
    probe.record(
        "average",
        probe.fingerprint(contrib.average_weights([network(it).state_dict() for it in range(3)])),
    )
    model = network()
    utils.set_requires_grad(model, {**utils.get_requires_grad(model), "1.bias": False})
    probe.record("requires_grad", utils.get_requires_grad(model))
    for width in (2, 3):
        tokens = (torch.arange(5) < torch.tensor([[1], [width]])).long()
        probe.record(f"trim {width}", contrib.trim_tensors([tokens, tokens + 1]))


def others_22():
    from catalyst.extras.metric_handler import MetricHandler

    nested = {"a": {"b": 1}}
    paths = (["a", "b"], ["a", "c"], ["x", "b"], ["a"])
    probe.record("get_by_keys", [utils.get_by_keys(nested, *it, default=9) for it in paths])
    alone = [utils.get_rank(), utils.get_world_size(), utils.get_backend(), utils.all_gather(4)]
    probe.record("one process", alone)
    handlers = [MetricHandler(minimize, 0.5) for minimize in (True, False)]
    probe.record("MetricHandler", [it(x, 1) for it in handlers for x in (0.5, 0.75, 1.25, 1.5)])


def f1(labels, predictions):
    return 2 * np.sum(labels * predictions) / max(1, np.sum(labels) + np.sum(predictions))


def thresholds_22():
    from catalyst.contrib.utils import thresholds

    classes = TARGETS.numpy() % 3
    one_hot = np.eye(3, dtype=int)[classes]
    scores = (np.random.RandomState(0).rand(40, 3) * 0.7 + one_hot * 0.25).round(2)

    def search(name, scores=scores, labels=one_hot, objective=f1, **options):
        probe.record(name, getattr(thresholds, f"get_{name}")(scores, labels, objective, **options))

    for name in ("baseline", "multiclass", "multilabel", "best_multilabel"):
        search(f"{name}_thresholds")
    search("binary_threshold", scores[:, 0], one_hot[:, 0], num_thresholds=7)
    search("binary_threshold", scores[:, 0], one_hot[:, 0] * 0)
    search("multilabel_thresholds_cv", num_splits=3, num_repeats=2, random_state=1)
    for patience in (1, 2):
        search("multilabel_thresholds_greedy", thresholds=[0.9, 0.0, 0.9], patience=patience)
    by_class = functools.partial(search, labels=classes, objective=lambda a, b: np.mean(a == b))
    by_class("multiclass_thresholds_greedy", num_thresholds=9)
    by_class("best_multiclass_thresholds")


def only_20():
    from catalyst.settings import Settings
    from torch.nn.utils import prune

    for reset in (False, True):
        model = network()
        utils.prune_model(model, prune.random_unstructured, ["weight"], 0.4, ["0"], reset)
        probe.record(f"prune {reset}", [model(FEATURES[:2]), probe.fingerprint(model)])
    probe.record("normalize", utils.normalize(torch.tensor([[3e-7, 4e-7], [0.0, 0.0]])))
    metrics = {"lr": 1, "train_loss": 2, "valid_valid_share": 3, "trainable": 4}
    groups = utils.split_dict_to_subdicts(metrics, ["train", "valid", "infer"], "base")
    probe.record("split_dict_to_subdicts", list(groups.items()))
    probe.record("format_metric", [utils.format_metric("m", it) for it in (0.25, 2e-5, -3)])
    loaders = {"a": None, "b": torch.utils.data.DataLoader(probe.digits(0, 4), 3)}
    probe.record("native", [utils.get_native_batch_from_loaders(loaders, it, 2) for it in ("b", 1)])
    asked = Settings(cv_required=True, kornia_required=False, tune_required=True)
    names = ("albumentations", "kornia", "optuna", "pandas")
    probe.record("Settings", [getattr(asked, f"{name}_required") for name in names])


if RELEASE < (20,):
    both_generations(utils, utils.create_optimal_inner_init)
    only_19()
elif RELEASE < (22,):
    both_generations(utils, utils.get_optimal_inner_init)
    if RELEASE < (21,):
        only_20()
    else:
        models_22(utils)
        others_22()
        thresholds_22()
else:
    from catalyst.contrib import utils as contrib_utils

    both_generations(contrib_utils, contrib_utils.get_optimal_inner_init)
    models_22(contrib_utils)
    others_22()
    thresholds_22()
