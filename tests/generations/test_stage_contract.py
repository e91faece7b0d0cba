"""Every generation's stage bears an epoch without validation, and a loader that is not its own."""

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from bridge.runtime.host import Host
from tests.each_generation import dl_of, train
from tests.parts import rows, training

pytestmark = pytest.mark.usefixtures("folder", "restore_release")
every_release = pytest.mark.parametrize("release", ["19.11.1", "20.4.2", "20.12", "21.12", "22.4"])


@pytest.fixture
def drive(monkeypatch):
    """Trains with `steps(stage, host)` in the place of the runtime's loop."""

    def run(release, steps, arguments):
        def run_stage(stage):
            host = Host()
            host.device = torch.device("cpu")
            stage.attach(host)
            stage.start(None)
            steps(stage, host)

        for name in ("v19.runner", "v20.core", "v21.core", "v22.core"):
            monkeypatch.setattr(f"bridge.generations.{name}.run_stage", run_stage)
        train(int(release[:2]), arguments, dl_of(release).SupervisedRunner())

    return run


def run_loader(stage, name, loader):
    stage.start_loader(name, loader)
    with torch.set_grad_enabled(stage.needs_gradients):
        for batch in stage.batches():
            stage.run_batch(batch)
    stage.end_loader()


@every_release
def test_an_epoch_without_validation_reports_none_and_is_not_the_best(release, drive, folder):
    reported, best = [], []

    def steps(stage, host):
        for skipped in (["valid"], [], ["valid"]):
            host.skipped_loaders = frozenset(skipped)
            stage.start_epoch()
            for name, loader in stage.loaders.items():
                if name not in skipped:
                    run_loader(stage, name, loader)
            stage.end_epoch()
            reported.append(bool(stage.epoch_metrics.get("valid")))
            best.extend([] if skipped else [stage.model[0].weight.clone()])
        stage.end()

    drive(release, steps, training(num_epochs=3, logdir="logs"))
    assert reported == [False, True, False]
    name = "model.best.pth" if release == "22.4" else "best.pth"
    saved = torch.load(folder / "logs/checkpoints" / name)
    assert torch.equal(saved.get("model_state_dict", saved)["0.weight"], best[0])


@every_release
def test_an_evaluation_runs_a_loader_that_the_stage_does_not_have(release, drive):
    given, held_out, reported = training(optimizer=None), rows(16, seed=3), {}
    del given["loaders"]["valid"]

    def steps(stage, host):
        stage.start_evaluation()
        run_loader(stage, "valid", DataLoader(held_out, batch_size=8))
        reported.update(stage.epoch_metrics["valid"])

    drive(release, steps, given)
    features, labels = held_out.tensors
    expected = nn.functional.cross_entropy(given["model"].eval()(features), labels)
    assert reported["loss"] == pytest.approx(expected.item())
