"""What a run in one process does with the model utilities."""

import warnings

import lightning
import pytest
import torch
from torch import nn

import bridge
from bridge.compat.v19 import dl as dl19
from bridge.compat.v20 import dl as dl20
from bridge.compat.v21 import dl as dl21
from bridge.compat.v22 import dl as dl22
from bridge.runtime import batchnorm
from bridge.settings import trainer_options
from tests.parts import assert_same, make_loaders, make_model, plain_loop, training

pytestmark = pytest.mark.usefixtures("folder")
every_generation = pytest.mark.parametrize("dl", [dl19, dl20, dl21, dl22], ids=range(19, 23))


def notices(run, words):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run()
    return [str(it.message) for it in caught if words in str(it.message)]


@every_generation
@pytest.mark.parametrize(("check", "has_spare"), [(True, True), (True, False), (False, True)])
def test_a_check_run_reports_unreached_parameters_once(dl, check, has_spare):
    model = make_model()
    model.spare = nn.Parameter(torch.ones(2, 5), requires_grad=has_spare)
    loaders = dict(reversed(make_loaders().items()))
    given = training(model=model, loaders=loaders, num_epochs=2, check=check, logdir="logs")
    said = notices(lambda: dl.SupervisedRunner().train(**given), "does not reach")
    expected = ["the loss of the first training batch does not reach spare of shape [2, 5]"]
    assert said == (expected if check and has_spare else [])


def test_a_check_run_counts_every_backward_pass_of_a_batch():
    class TwoLosses(dl22.Runner):
        def handle_batch(self, batch):
            for name in ("first", "second"):
                self.batch_metrics["loss"] = loss = self.model[name](batch[0]).mean()
                loss.backward()

    models = {name: nn.Linear(4, 1, bias=False) for name in ("first", "second", "third")}
    given = {"model": models, "loaders": {"train": make_loaders()["train"]}, "check": True}
    (said,) = notices(lambda: TwoLosses().train(**given), "does not reach")
    assert said.endswith("reach third.weight of shape [1, 4]")


def normalised(kind):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 3), kind(3))


@every_generation
def test_sync_batchnorm_is_reverted_in_place_on_a_cpu(dl):
    model = normalised(nn.SyncBatchNorm)
    given = training(model=model, logdir="logs")
    assert len(notices(lambda: dl.SupervisedRunner().train(**given), "is reverted")) == 1
    assert not isinstance(model[1], nn.SyncBatchNorm)
    plain = training(model=normalised(nn.BatchNorm1d), logdir="plain")
    dl.SupervisedRunner().train(**plain)
    assert_same(model, plain["model"].state_dict())


def test_a_gpu_without_a_process_group_cannot_synchronise():
    assert batchnorm.obstacle_to_synchronising(torch.device("cuda")) == "without a process group"


class Building(dl21.Runner):
    """Builds a dict of models as its stage starts, and one of them is a bare layer."""

    def get_engine(self):
        group = {"backend": "gloo"}
        return dl21.DistributedDataParallelEngine(
            world_size=1, process_group_kwargs=group, sync_bn=True
        )

    def get_model(self, stage):
        self.built = normalised(nn.BatchNorm1d)
        return {"body": self.built[0], "norm": self.built[1]}

    def get_optimizer(self, model, stage):
        return torch.optim.SGD(self.built.parameters(), lr=0.2, momentum=0.5)

    def handle_batch(self, batch):
        logits = self.model["norm"](self.model["body"](batch[0]))
        nn.functional.cross_entropy(logits, batch[1]).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()


def in_order():
    return {"train": list(make_loaders()["valid"])}


@pytest.mark.parametrize("how", ["train", "wrap", "overruled"])
def test_syncbn_converts_the_runners_own_layers(monkeypatch, how):
    """The GPUs are pretended. Without a group, SyncBatchNorm computes as BatchNorm does."""
    monkeypatch.setattr(batchnorm, "obstacle_to_synchronising", lambda device: None)
    runner, given = Building(), {"model": None, "loaders": in_order()}
    if how == "wrap":
        trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False)
        trainer.fit(bridge.wrap(runner, **given))
    else:
        with trainer_options(lambda: {"sync_batchnorm": False} if how == "overruled" else {}):
            runner.train(**given)
    assert isinstance(runner.built[1], nn.SyncBatchNorm) == (how != "overruled")
    (expected,) = plain_loop(training(model=normalised(nn.BatchNorm1d), loaders=in_order()), 1)
    assert_same(runner.built, expected)


def test_syncbn_is_ignored_on_a_cpu_with_a_notice():
    runner = Building()
    with pytest.warns(UserWarning, match="`syncbn` is ignored on a CPU"):
        runner.train(model=None, loaders=in_order())
    assert type(runner.built[1]) is nn.BatchNorm1d
