import probe
import torch
from catalyst import dl

from experiment import report, train

train(
    "first",
    [
        dl.CheckpointCallback(
            "models",
            loader_key="valid",
            metric_key="loss",
            minimize=True,
            topk=2,
            load_best_on_end=True,
        ),
        dl.CheckpointCallback("states", topk=2, mode="runner"),
    ],
    num_epochs=5,
    init_seed=6,
)
report("models")
report("states")

state = torch.load("states/runner.0004.pth")
probe.record(
    "saved counters",
    [state["epoch_step"], state["batch_step"], state["sample_step"]],
)
# The checkpoint is written before the default scheduler callback steps.
probe.record("saved scheduler epoch", state["scheduler_state_dict"]["last_epoch"])
probe.record("saved rate", state["optimizer_state_dict"]["param_groups"][0]["lr"])
