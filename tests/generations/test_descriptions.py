"""What optimizers, schedulers and stages say that they do, against values worked out by hand."""

import pytest
import torch

import bridge
from bridge.descriptions import description_of
from bridge.descriptions.components import (
    ForwardPass,
    MainMetric,
    OneCycleSchedule,
    OptimizerSetup,
    ParameterGrouping,
)
from bridge.runtime.loop.launch import run_stage
from tests.each_generation import dl_of, every_generation, module, train
from tests.parts import make_model, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder", "restore_release")

SCALED = {
    "weight_decay": 0.01,
    "lr_linear_scaling": {"lr": 0.4, "base_batch_size": 16},
    "layerwise_params": {"bias": {"lr": 0.1}},
}
# The batch size is 8, so both rates are halved.
HALVED = ParameterGrouping(layerwise={"bias": {"lr": 0.05}}, is_explicit=True)


@pytest.fixture
def plans(monkeypatch):
    """Each stage's description, taken as its first epoch begins, and the seeds of its loaders."""
    found = []

    def describing(stage):
        start, start_loader, seeds = stage.start, stage.start_loader, []

        def start_and_describe(num_epochs):
            start(num_epochs)
            found.append((stage.describe(), seeds))

        def start_loader_and_note(name, loader):
            start_loader(name, loader)
            seeds.append(torch.initial_seed())

        stage.start, stage.start_loader = start_and_describe, start_loader_and_note
        run_stage(stage)

    for name in ("v19.runner", "v20.core", "v21.core", "v22.core"):
        monkeypatch.setattr(f"bridge.generations.{name}.run_stage", describing)
    return found


@pytest.mark.parametrize("release", ["19.11.1", "20.2.4", "20.12"])
def test_an_optimizer_is_described_as_it_is_built(release, plans):
    tune = {"optimizer_params": {**SCALED, "load_from_previous_stage": True}}
    runner = bridge.fit(*write_project(overlay={"stages": {"tune": tune}}), catalyst=release)
    plain = OptimizerSetup(name="SGD", arguments={"lr": 0.5}, grouping=ParameterGrouping())
    arguments = {"lr": 0.2, "weight_decay": 0.01}
    tuned = OptimizerSetup(name="SGD", arguments=arguments, grouping=HALVED, continues_from="best")
    assert [plan.optimizers for plan, _ in plans] == [{None: plain}, {None: tuned}]
    assert runner.experiment.describe_optimizers("tune") == {None: tuned}
    groups = runner.state.optimizer.param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(0.2, 0.01), (0.05, 0)]


@pytest.mark.parametrize(
    ("release", "grouping"),
    [
        ("19.7.4", ParameterGrouping(layout="trainable", decays_biases=True)),
        ("19.8.3", ParameterGrouping(layout="by_bias", weight_decay=0.01)),
        ("19.11.1", ParameterGrouping(layout="per_tensor")),
    ],
)
def test_the_grouping_is_that_of_the_release(release, grouping):
    stages = {"train": {"optimizer_params": {"optimizer": "SGD", "weight_decay": 0.01}}}
    experiment = dl_of(release).ConfigExperiment({"stages": stages})
    assert experiment.describe_optimizers("train")[None].grouping == grouping


def test_each_of_several_optimizers_is_described_in_21():
    one = {"_target_": "SGD", "_model": "head", **SCALED}
    stage = {"loaders": {"batch_size": 8}, "optimizer": {"_key_value": True, "head": one}}
    runner = module(21).SupervisedConfigRunner({"stages": {"train": stage}})
    (setup,) = runner.describe_optimizers("train").values()
    assert (setup.name, setup.arguments) == ("SGD", {"lr": 0.2, "weight_decay": 0.01})
    assert (setup.grouping.models, setup.grouping.layerwise) == (("head",), HALVED.layerwise)
    groups = runner.get_optimizer({"head": torch.nn.Linear(2, 2)}, "train")["head"].param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(0.2, 0.01), (0.05, 0)]


def test_a_one_cycle_schedule():
    optimizer = torch.optim.SGD(make_model().parameters(), lr=0.1, momentum=0.5)
    scheduler = module(22, "contrib").schedulers.OneCycleLRWithWarmup(
        optimizer, 10, lr_range=(1.0, 0.01), warmup_fraction=0.25, decay_steps=3
    )
    scheduler.recalculate(7, 0)
    assert description_of(scheduler) == OneCycleSchedule(
        phases=(2, 5, 3),
        rates=(0.1, 1.0, 0.01, 0.01),
        momentums=(0.5, 0.8, 0.99, 0.999),
        steps_per_epoch=7,
    )


@pytest.mark.parametrize(
    ("release", "model", "first"),
    [("19.11.1", 42, 43), ("20.6", 42, 44), ("20.12", 42, 44), ("21.9", 41, 42), ("22.4", 42, 43)],
)
def test_a_stage(release, model, first, plans):
    runner, generation = dl_of(release).SupervisedRunner(), int(release[:2])
    train(generation, training(), runner, num_epochs=2)
    ((plan, seeds),) = plans
    assert (plan.num_epochs, plan.loaders) == (2, {"train": True, "valid": False})
    assert (plan.seeding.model, plan.seeding.first_epoch) == (model, first)
    assert seeds == [first, first, first + 1, first + 1]
    assert plan.forward == ForwardPass(outputs_join_batch=generation > 20)
    assert plan.main_metric == MainMetric(loader="valid", metric="loss", minimize=True)
    assert plan.optimizers == {None: None}


@pytest.mark.parametrize(
    ("release", "firsts"), [("19.11.1", [43, 45]), ("20.6", [44, 44]), ("20.12", [44, 46])]
)
def test_a_later_stages_seed(release, firsts, plans):
    stages = {"state_params": {"num_epochs": 2}, "tune": {}}
    bridge.fit(*write_project(overlay={"stages": stages}), catalyst=release)
    assert [plan.seeding.first_epoch for plan, _ in plans] == firsts
    assert [seeds[0] for _, seeds in plans] == firsts


@every_generation
def test_a_runners_own_forward_pass_is_not_described(generation, plans):
    class Own(module(generation).SupervisedRunner):
        def forward(self, batch):
            return {"logits": 2 * self.model(batch["features"])}

    train(generation, training(), Own())
    assert plans[0][0].forward is None
