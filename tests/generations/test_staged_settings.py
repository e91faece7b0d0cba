"""19.x and 20.x: where a stage's weights come from, and settings that Catalyst dropped."""

import shutil

import pytest
import torch
from torch import nn

import bridge
from bridge.errors import UsageError
from bridge.notices import BridgeWarning
from tests.each_generation import dl_of
from tests.parts import assert_same, make_model, plain_loop, rows, training
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder", "restore_release")

# With these labels the validation loss rises, so a stage's first epoch is its best.
WATCHED = """
from catalyst.dl import Callback

@registry.Callback
class Watch(Callback):
    def __init__(self):
        super().__init__(300)

    def on_stage_start(self, state):
        self.stage = getattr(state, "stage_name", None) or state.stage
        self.seen = []
        self.on_epoch_end(state)

    def on_epoch_end(self, state):
        self.seen.append({key: it.clone() for key, it in state.model.state_dict().items()})
        torch.save(self.seen, f"seen/{self.stage}.pth")

datasets = Experiment.get_datasets
Experiment.get_datasets = lambda self, stage: {
    name: it for name, it in datasets(self, stage, shift=1).items()
    if name == "valid" or not stage.startswith("infer")
}
"""
NO_SAVER = {"callbacks_params": {"saver": None}}


@pytest.fixture
def fit(folder):
    """Gives each stage's weights at its start and after each epoch."""

    def run(release, stages, **flags):
        shutil.rmtree("seen", ignore_errors=True)
        (folder / "seen").mkdir()
        callbacks = {"watch": {"callback": "Watch"}, **stages.get("callbacks_params", {})}
        stages = {"state_params": {"num_epochs": 2}, **stages, "callbacks_params": callbacks}
        bridge.fit(*write_project(WATCHED, {"stages": stages}), catalyst=release, **flags)
        return {it.stem: torch.load(it) for it in (folder / "seen").iterdir()}

    return run


@pytest.mark.parametrize("release", ["20.5.1", "20.8.2"])
def test_a_first_stage_does_not_start_from_an_earlier_runs_best(fit, release):
    first = fit(release, {})
    assert_same(fit(release, {})["train"][0], first["train"][0])


@pytest.mark.parametrize("release", ["20.4.2", "20.6", "20.12"])
def test_without_a_logdir_a_later_stage_starts_from_the_best_epoch(fit, release):
    seen = fit(release, {**NO_SAVER, "tune": {}}, logdir="none")
    assert_same(seen["tune"][0], seen["train"][1])


@pytest.mark.parametrize("logdir", ["logs", "none"])
def test_an_inference_stage_without_a_saver_has_the_trained_weights(fit, logdir):
    seen = fit("20.12", {**NO_SAVER, "infer": {}}, logdir=logdir)
    assert_same(seen["infer"][0], seen["train"][1])


def test_a_wrapped_saver_carries_the_weights_over(fit):
    saver = {"_wrapper": {"callback": "ControlFlowCallback", "epochs": [1, 2]}}
    seen = fit("20.12", {"callbacks_params": {"saver": saver}, "tune": {}})
    assert_same(seen["tune"][0], seen["train"][1])


@pytest.mark.parametrize("release", ["20.5", "20.12"])
def test_after_save_n_best_0_the_next_stage_goes_on_from_the_last_epoch(fit, release):
    seen = fit(release, {"callbacks_params": {"saver": {"save_n_best": 0}}, "tune": {}})
    assert_same(seen["tune"][0], seen["train"][2])


def test_a_second_saver_does_not_undo_load_on_stage_start(fit):
    savers = {"saver": {"load_on_stage_start": "last"}, "more": {"callback": "CheckpointCallback"}}
    with pytest.warns(BridgeWarning, match="no checkpoint `last` yet"):
        seen = fit("20.12", {"callbacks_params": savers, "tune": {}})
    assert_same(seen["tune"][0], seen["train"][2])


def test_load_on_stage_start_refuses_a_file_that_is_not_there(fit):
    saver = {"load_on_stage_start": {"model": "typo.pth"}}
    with pytest.raises(UsageError, match=r"typo\.pth, which is not there"):
        fit("20.12", {"callbacks_params": {"saver": saver}})


@pytest.mark.parametrize("release", ["20.2.2", "20.2.4", "20.4.2", "20.6", "20.12"])
def test_resume_continues_in_the_stage_that_wrote_it_and_is_loaded_once(fit, release):
    tune = {"optimizer_params": {"load_from_previous_stage": True}}
    first = fit(release, {"tune": tune})
    longer = {"tune": tune | {"state_params": {"num_epochs": 3}}, "end": {}}
    seen = fit(release, longer, resume="logs/checkpoints/last_full.pth", logdir="again")
    assert seen.keys() == {"tune", "end"}
    assert_same(seen["tune"][0], first["tune"][2])
    assert_same(seen["end"][0], seen["tune"][1])


@pytest.mark.parametrize("release", ["20.2.2", "20.4.2", "20.12"])
def test_resume_reaches_each_of_several_inference_stages(fit, release):
    trained = fit(release, {})["train"][2]
    stages = {"train": None, "infer_a": {}, "infer_b": {}}
    seen = fit(release, stages, resume="logs/checkpoints/last.pth", logdir="again")
    assert_same(seen["infer_b"][0], trained)


@pytest.mark.parametrize("release", ["19.11.1", "20.2.4"])
def test_resume_loads_without_a_checkpoint_callback(fit, release):
    trained = fit(release, {})["train"][2]
    stages = {**NO_SAVER, "train": None, "infer": {}}
    seen = fit(release, stages, resume="logs/checkpoints/last.pth", logdir="again")
    assert_same(seen["infer"][0], trained)


def test_a_later_stages_own_resume_is_loaded(fit):
    trained = fit("20.2.4", {})["train"][2]
    own = {"state_params": {"resume": "logs/checkpoints/last.pth"}}
    assert_same(fit("20.2.4", {"infer": own}, logdir="again")["infer"][0], trained)


@pytest.mark.parametrize("release", ["19.11.1", "20.4.2"])
def test_a_config_that_nothing_trains_is_refused_before_it_saves(fit, folder, release):
    with pytest.raises(UsageError, match="nothing trained the model"):
        fit(release, {"callbacks_params": {"optimizer": None}})
    assert not (folder / "logs/checkpoints/best.pth").exists()


@pytest.mark.parametrize("release", ["20.2.4", "20.12"])
def test_a_dict_of_optimizers_without_callbacks_is_refused(release):
    given = training()
    with pytest.raises(UsageError, match="nothing trained the model"):
        dl_of(release).SupervisedRunner().train(**given | {"optimizer": {"a": given["optimizer"]}})


@pytest.mark.parametrize(("release", "first_epoch"), [("19.11.1", 1), ("20.12", 2)])
@pytest.mark.parametrize(
    ("limit", "clip"),
    [("max_norm", nn.utils.clip_grad_norm_), ("clip_value", nn.utils.clip_grad_value_)],
)
def test_a_limit_without_func_clips(release, first_epoch, limit, clip):
    dl, given = dl_of(release), training()
    callbacks = [dl.OptimizerCallback(grad_clip_params={limit: 0.01})]
    dl.SupervisedRunner().train(**given, callbacks=callbacks)
    (expected,) = plain_loop(training(), 1, lambda it: clip(it.parameters(), 0.01), first_epoch)
    assert_same(given["model"], expected)


def test_a_null_func_switches_clipping_off_and_other_arguments_need_one():
    dl = dl_of("20.12")
    assert dl.OptimizerCallback(grad_clip_params={"func": None, "max_norm": 1}).grad_clip_fn is None
    with pytest.raises(UsageError, match="names no `func`"):
        dl.OptimizerCallback(grad_clip_params={"norm": 1})


def test_state_kwargs_beat_an_argument_that_was_left_out():
    runner = dl_of("19.6.3").SupervisedRunner()
    runner.train(**training(), state_kwargs={"num_epochs": 3})
    assert runner.state.epoch == 3


def test_a_sum_of_all_metrics_leaves_out_the_timers():
    dl = dl_of("20.12")
    parts = [dl.CriterionCallback(prefix="one"), dl.CriterionCallback(prefix="two", multiplier=2)]
    runner, total = dl.SupervisedRunner(), dl.MetricAggregationCallback("loss", mode="sum")
    runner.train(**training(), callbacks=[*parts, total], timeit=True)
    assert runner.valid_metrics["loss"] == pytest.approx(3 * runner.valid_metrics["one"])


def test_predict_loader_predicts_without_dropout():
    model, features = make_model(dropout=0.5), rows(8).tensors[0]
    runner = dl_of("20.5").SupervisedRunner()
    (batch,) = runner.predict_loader(model=model, loader=[{"features": features}])
    torch.testing.assert_close(batch["logits"], model.eval()(features))


def test_a_masked_loss_is_summed_if_asked():
    from bridge.generations.common.criterion import MaskCrossEntropyLoss

    logits, labels = rows(4).tensors
    target = {"targets": labels, "mask": torch.tensor([1, 1, 0, 0])}
    expected = nn.functional.cross_entropy(logits[:2], labels[:2], reduction="sum")
    torch.testing.assert_close(MaskCrossEntropyLoss(reduction="sum")(logits, target), expected)


@pytest.mark.parametrize("release", ["19.11.1", "20.12"])
@pytest.mark.parametrize(
    ("options", "of_bias", "warning"),
    [
        (
            {"layerwise_params": {"bias": {"lr": 0.1}}},
            (0.1, 0),
            "keeps its own lr and weight_decay",
        ),
        ({"no_bias_weight_decay": True}, (0.5, 0), "keeps its own weight_decay"),
        ({}, (0.5, 0.01), "every parameter the same weight_decay"),
    ],
)
def test_a_continued_optimizer_keeps_the_group_options_that_are_written(
    release, options, of_bias, warning
):
    tune = {"optimizer_params": {"load_from_previous_stage": True, "weight_decay": 0.01, **options}}
    with pytest.warns(BridgeWarning, match=warning):
        runner = bridge.fit(*write_project(overlay={"stages": {"tune": tune}}), catalyst=release)
    groups = runner.state.optimizer.param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(0.5, 0.01), of_bias]


@pytest.mark.parametrize("release", ["19.11.1", "20.3"])
def test_a_batch_size_that_carries_over_is_reported(release):
    source = "own = Experiment.get_datasets\n"
    source += "Experiment.get_datasets = lambda self, stage, **_: own(self, stage)"
    data = {"data_params": {"loaders_params": {"train": {"batch_size": 4}}}}
    with pytest.warns(BridgeWarning, match="`valid` has the batch size of the loader before it"):
        bridge.fit(*write_project(source, {"stages": data}), catalyst=release)
