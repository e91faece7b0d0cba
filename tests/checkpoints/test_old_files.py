"""Files of the real releases (see `write_old.py`) and broken ones, by every way in."""

import json
import os
import zipfile
from collections import Counter, OrderedDict, defaultdict
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import MultiStepLR

from bridge.errors import BridgeError
from tests.each_generation import callback, every_generation, module, train
from tests.parts import assert_same, make_loaders, training, worsening_loaders

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::UserWarning")]
OLD = Path(__file__).parent / "old"
RELEASES = {19: "19.11.1", 20: "20.12", 21: "21.12", 22: "22.4"}


def weights_of(release):
    saved = json.loads((OLD / f"{release}.json").read_text())
    return {name: torch.tensor(it) for name, it in saved.items()}


class Supervised(nn.ModuleDict):
    def forward(self, features):
        return self["net"](features)


def by_utils(generation, path, model):
    utils = module(generation, "utils")
    utils.unpack_checkpoint(utils.load_checkpoint(path), model=model)


def by_engine(generation, path, model):
    engine = module(generation).DeviceEngine()
    engine.unpack_checkpoint(engine.load_checkpoint(path), model=model)


def by_prediction(generation, path, model):
    runner = module(generation).SupervisedRunner()
    list(runner.predict_loader(model=model, loader=make_loaders()["valid"], resume=str(path)))


class Started(BaseException):
    pass


def start(generation, model, callbacks=(), **options):
    """A run up to its first batch. Returns the optimizer and the scheduler."""

    def stop(_):
        raise Started

    optimizer = torch.optim.Adam(model.parameters())
    scheduler = MultiStepLR(optimizer, [9])
    given = {"model": model, "criterion": nn.CrossEntropyLoss(), "loaders": make_loaders()}
    given |= {"optimizer": optimizer, "scheduler": scheduler}
    with pytest.raises(Started):
        listeners = [*callbacks, callback(generation, on_batch_start=stop)]
        train(generation, given, num_epochs=5, callbacks=listeners, logdir="logs", **options)
    return optimizer, scheduler


def by_resume(generation, path, model):
    return start(generation, model, resume=str(path))


def by_callback(generation, path, model):
    saver = module(generation).CheckpointCallback
    folder = ["logs"] * (generation > 20)
    source = {"resume_model" if generation == 22 else "resume": str(path)}
    start(generation, model, [saver(*folder, **source)])


WAYS = [
    pytest.param(partial(way, generation), id=f"{generation} {way.__name__}")
    for generation in RELEASES
    for way in (by_utils, by_prediction, by_resume, by_callback, by_engine)
    if way is not by_engine or generation == 21
]
every_way = pytest.mark.parametrize("load", WAYS)


@every_way
@pytest.mark.parametrize("kind", ["plain", "gpu", "before", "wrapped"])
def test_the_weights_of_every_release_load(load, kind):
    for release in RELEASES.values():
        net = nn.Linear(4, 3)
        load(OLD / f"{release}_{kind}.pth", Supervised({"net": net}) if kind == "wrapped" else net)
        assert_same(net, weights_of(release))


@every_generation
@pytest.mark.parametrize("kind", ["plain", "gpu", "before"])
def test_resume_restores_the_training_state(generation, kind):
    model = nn.Linear(4, 3)
    path = Path("last_full.pth")  # 21.x goes by the name
    path.write_bytes((OLD / f"{RELEASES[generation]}_{kind}.pth").read_bytes())
    optimizer, scheduler = by_resume(generation, path, model)
    assert optimizer.state[model.weight]["step"] == 4
    assert optimizer.param_groups[0]["lr"] == 0.05
    assert scheduler.milestones == Counter([1, 3])
    notes = scheduler.notes
    assert (notes["auc"], list(notes["counts"])) == (0.5, [0, 1, 2])
    assert (notes["history"]["loss"], notes["history"]["new"]) == ([2], [])
    assert notes["data"] == Path("data/train")


@every_generation
def test_wrapped_models_load_into_a_plain_dict(generation):
    for release in RELEASES.values():
        models = {"net": nn.Linear(4, 3)}
        by_utils(generation, OLD / f"{release}_wrapped.pth", models)
        assert_same(models["net"], weights_of(release))


class WithChildCalledModule(nn.Linear):
    def __init__(self):
        super().__init__(4, 3)
        self.module = nn.Linear(4, 3)


@every_generation
@pytest.mark.parametrize("wrappers", [0, 1, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.BatchNorm1d(2)),
        lambda: nn.Sequential(OrderedDict(module=nn.Linear(4, 3))),
        WithChildCalledModule,
    ],
    ids=["no such child", "only child", "child beside weights"],
)
def test_only_a_wrappers_prefix_is_dropped(generation, wrappers, make):
    saved = wrapped = make()
    for parameter in saved.parameters():
        nn.init.normal_(parameter)
    for _ in range(wrappers):
        wrapped = nn.DataParallel(wrapped)
    state = wrapped.state_dict()
    keys, single, several = list(state), make(), {"a": make()}
    unpack = module(generation, "utils").unpack_checkpoint
    unpack({"model_state_dict": state}, model=single)
    unpack({"model_a_state_dict": state}, model=several)
    assert_same(single, saved.state_dict())
    assert_same(several["a"], saved.state_dict())
    assert list(state) == keys


def test_plain_values_come_back_as_they_were():
    shared = defaultdict(float, a=1.0)
    nested = defaultdict(partial(defaultdict, list), a=defaultdict(list, b=[shared]))
    content = {
        "defaults": [defaultdict(it, a=shared) for it in (None, dict, list, int, set, defaultdict)],
        "nested": (nested,),
        "others": [Counter("aab"), PureWindowsPath("C:/a"), frozenset([1]), range(2), b""],
        "numpy": [np.bool_(True), np.str_("a"), np.uint8(1), np.datetime64("2020-01-01")],
    }
    torch.save(content | {"arrays": [np.empty(0), np.array(["a"])]}, "a.pth")
    loaded = module(20, "utils").load_checkpoint("a.pth")
    assert [it.tolist() for it in loaded.pop("arrays")] == [[], ["a"]]
    assert repr(loaded) == repr(content)
    assert loaded["defaults"][0]["a"] is loaded["nested"][0]["a"]["b"][0]


def test_milestones_that_an_old_torch_kept_in_a_list():
    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters(), 1.0)
    scheduler = MultiStepLR(optimizer, [9])
    old = {"scheduler_state_dict": {"milestones": [2], "gamma": 0.5, "last_epoch": 1}}
    module(19, "utils").unpack_checkpoint(old, scheduler=scheduler)
    scheduler.step()
    assert optimizer.param_groups[0]["lr"] == 0.5


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@every_way
def test_a_bad_file_is_named_with_what_is_wrong(load, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # libraries set it on import
    for kind in ("plain", "before"):
        Path(f"cut_{kind}").write_bytes((OLD / f"20.12_{kind}.pth").read_bytes()[:-20])
    Path("empty").touch()
    Path("page").write_text("<html>Not found</html>")
    Path("run").mkdir()
    with zipfile.ZipFile("archive", "w") as archive:
        archive.writestr("notes.txt", "")
    torch.save([torch.ones(1)], "list")
    torch.save({"model_state_dict": nn.Linear(5, 3).state_dict()}, "shapes")
    torch.save({"model_state_dict": {"module.weight": torch.ones(3, 4), "module.b": 0}}, "keys")
    torch.save({"model_state_dict": Payload()}, "code")
    torch.save(nn.Linear(4, 3), "model", _use_new_zipfile_serialization=False)
    problems = {
        "cut_plain": "cut short",
        "cut_before": "cut short",
        "empty": "it is empty",
        "page": "not written by `torch.save`",
        "archive": "not written by `torch.save`",
        "run": "is a folder",
        "absent": "no such checkpoint",
        "list": "holds a list",
        "shapes": r"size mismatch for weight.*\[3, 5\].*\[3, 4\]",
        "keys": r'Missing.*"bias".*\s+Unexpected.*"b"',
        "code": r"mkdir`(.|\n)*--trust-checkpoints",
        "model": r"linear\.Linear`(.|\n)*--trust-checkpoints",
    }
    for name, problem in problems.items():
        with pytest.raises(BridgeError, match=problem) as caught:
            load(name, nn.Linear(4, 3))
        is_unpacked_apart = load.func in (by_utils, by_engine) and name in (
            "list",
            "shapes",
            "keys",
        )
        assert is_unpacked_apart or str(caught.value).startswith(f"{name}: ")
    assert not os.path.exists("ran")


def test_another_optimizers_state_is_refused():
    parameters = list(nn.Linear(1, 1).parameters())
    saved = {"optimizer_state_dict": torch.optim.SGD(parameters).state_dict()}
    with pytest.raises(BridgeError, match=r"does not fit the Adam.*betas"):
        module(21, "utils").unpack_checkpoint(saved, optimizer=torch.optim.Adam(parameters))


@pytest.mark.parametrize("load", [by_utils, by_prediction, by_resume, by_callback])
def test_a_best_file_of_catalyst_22_is_pointed_to_the_real_best(load):
    with pytest.warns(UserWarning, match=r"holds the last epoch.*model\.0001\.pth"):
        load(22, OLD / "22.4_ranked/model.best.pth", nn.Linear(4, 3))


@pytest.mark.filterwarnings("error:.*holds the last epoch")
def test_a_best_file_of_ours_is_not():
    given = training(loaders=worsening_loaders())
    train(22, given, num_epochs=2, logdir="logs")
    by_utils(22, "logs/checkpoints/model.best.pth", given["model"])
    assert_same(given["model"], torch.load("logs/checkpoints/model.0001.pth"))
