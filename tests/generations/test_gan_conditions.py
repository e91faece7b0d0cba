"""An override that draws conditions at random needs Catalyst's order of calls."""

from pathlib import Path

import pytest

SCRIPT = """
import torch
from catalyst import dl
from catalyst.dl.runner.gan import GanRunner

calls = []


class Runner(GanRunner):
    def _get_fake_data_conditions(self):
        calls.append("fake")
        return []

    def _get_real_data_conditions(self):
        calls.append("real")
        return []


class Score(dl.Callback):
    def on_batch_end(self, state):
        if hasattr(state, "batch_metrics"):
            state.batch_metrics["loss"] = 0.0
        else:
            state.metric_manager.add_batch_value("loss", 0.0)


model = torch.nn.ModuleDict({"generator": torch.nn.Linear(1, 3)})
model["discriminator"] = torch.nn.Linear(3, 1)
state = {"valid_loader": "train"}
for name, net in model.items():
    net.register_forward_pre_hook(lambda *_, name=name: calls.append(name))
    state.update({f"{name}_train_phase": f"{name}_train", f"{name}_train_num": 1})
rows = [{"data": torch.ones(3), "noise": torch.ones(1)}] * 2
loaders = {"train": torch.utils.data.DataLoader(rows)}
Runner().train(model=model, loaders=loaders, callbacks=[Score(1)], state_kwargs=state)
open("calls.txt", "w").write(" ".join(calls))
"""


@pytest.mark.parametrize("release", ["20.02.4", "20.03.3"])
def test_the_conditions_are_read_before_either_network_runs(release, command):
    """The order is that of real 20.02.4. 20.03.3 has the same phases, and a `train` that fails."""
    Path("train.py").write_text(SCRIPT)

    done = command("run", "--catalyst", release, "train.py")

    assert done.returncode == 0, done.stderr
    judging = "fake real generator discriminator discriminator"
    assert Path("calls.txt").read_text() == f"{judging} fake generator discriminator"
