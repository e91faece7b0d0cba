"""Switches that Catalyst accepted and then ignored."""

import argparse

import pytest
import torch
from torch.utils.data import RandomSampler, SequentialSampler

import bridge
from bridge.config.config import Config
from bridge.generations.v20 import command as command20
from bridge.generations.v21 import command as command21
from bridge.notices import BridgeWarning
from bridge.runtime.scaling import Scaling
from tests.each_generation import module
from tests.parts import rows, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder", "restore_release")

ANY_DATA_PARAMS = """
own = Experiment.get_datasets
Experiment.get_datasets = lambda self, stage, **_: own(self, stage)
"""


def loaders_of(release, stages, **flags):
    runner = bridge.fit(
        *write_project(ANY_DATA_PARAMS, {"stages": stages}), catalyst=release, **flags
    )
    return runner.experiment.get_loaders("train")


@pytest.mark.parametrize("release", ["19.11.1", "20.12"])
@pytest.mark.parametrize("own", [{}, {"batch_size": 6, "num_workers": 2}])
def test_the_flags_for_sizes_beat_the_shared_and_a_stages_own(release, own):
    stages = {"data_params": {"num_workers": 3}, "train": {"data_params": own}}
    with pytest.warns(BridgeWarning, match="--batch-size applies to the loaders;"):
        loaders = loaders_of(release, stages, batch_size=4, num_workers=0)
    assert [(loader.batch_size, loader.num_workers) for loader in loaders.values()] == [(4, 0)] * 2


def test_a_loaders_own_size_beats_the_flag_and_is_named():
    stages = {"data_params": {"loaders_params": {"valid": {"batch_size": 5}}}}
    with pytest.warns(BridgeWarning, match="but for loaders_params/valid/batch_size"):
        loaders = loaders_of("20.12", stages, batch_size=4)
    assert [loader.batch_size for loader in loaders.values()] == [4, 5]


@pytest.mark.parametrize("release", ["19.11.1", "20.12"])
def test_shuffle_applies(release):
    own = {"train": {"shuffle": False}, "valid": {"shuffle": True}}
    with pytest.warns(BridgeWarning, match="`shuffle: False` applies to the loader `train`"):
        loaders = loaders_of(release, {"data_params": {"loaders_params": own}})
    assert list(loaders["train"].sampler) == list(range(24))
    assert isinstance(loaders["valid"].sampler, RandomSampler)


def test_shuffle_applies_in_21_and_beside_a_dataset():
    datasets = {"train": {"dataset": rows(8), "shuffle": False}}
    loaders = module(21, "utils").get_loaders_from_params(datasets=datasets)
    assert isinstance(loaders["train"].sampler, SequentialSampler)


@pytest.mark.parametrize(
    ("overlay", "flags", "amp", "distributed"),
    [
        ({"args": {"amp": True}}, {}, True, False),
        ({"args": {"fp16": True, "ddp": True}}, {}, True, True),
        ({"args": {"distributed": True}}, {}, False, True),
        ({"distributed_params": {"amp": True}}, {}, True, False),
        ({"args": {"amp": True}}, {"amp": False}, False, False),
    ],
)
def test_a_configs_switch_holds_in_20_unless_a_flag_is_given(overlay, flags, amp, distributed):
    config = Config(write_project(overlay=overlay))
    args = command20.settle(config, argparse.Namespace(**flags), [])
    assert (config.data["distributed_params"]["amp"], args.distributed) == (amp, distributed)


@pytest.mark.parametrize("name", ["fp16", "amp", "apex", "ddp"])
def test_a_configs_switch_holds_in_21_unless_a_flag_is_given(folder, name):
    (folder / "config.yml").write_text(f"args: {{{name}: true}}\nstages: {{train: {{}}}}")
    with pytest.warns(BridgeWarning, match=f"the config's `{name}` applies"):
        assert command21.settle(Config(["config.yml"]), argparse.Namespace(), [])[name] is True
    flags = argparse.Namespace(**{name: False})
    assert command21.settle(Config(["config.yml"]), flags, [])[name] is False


@pytest.mark.parametrize(("generation", "engine"), [(21, "DeviceEngine"), (22, "CPUEngine")])
def test_flags_apply_on_top_of_an_engine_for_one_run(generation, engine, monkeypatch):
    asked = []
    monkeypatch.setattr(
        f"bridge.generations.v{generation}.core.run_stage",
        lambda stage: asked.append(stage.scaling),
    )
    dl = module(generation)
    runner, engine = dl.SupervisedRunner(), getattr(dl, engine)(*["cpu"] * (generation == 21))
    runner.train(**training(), engine=engine, fp16=True, ddp=True)
    runner.train(**training(), engine=engine)
    cpu = torch.device("cpu")
    assert asked == [
        Scaling(cpu, "16-mixed", distributed=True, data_parallel=False),
        Scaling(cpu, data_parallel=False),
    ]
