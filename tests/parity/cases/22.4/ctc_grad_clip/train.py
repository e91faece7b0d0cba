import probe
import torch
from catalyst import dl
from catalyst.core.callback import Callback, CallbackOrder
from catalyst.engines.torch import CPUEngine
from torch import nn
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader

from ocr import BLANK, Reader, Strips


class ReaderRunner(dl.SupervisedRunner):
    def handle_batch(self, batch):
        super().handle_batch(batch)
        frames, size, _ = self.batch["frames"].shape
        self.batch["frame_count"] = torch.full((size,), frames)


class GradientWatch(Callback):
    """Sees the gradients after the clip and before the optimizer step."""

    def __init__(self):
        super().__init__(order=CallbackOrder.Backward + 1)
        self.before, self.after = [], []

    def on_batch_end(self, runner):
        if runner.is_train_loader:
            gradients = [p.grad.flatten() for p in runner.model.parameters()]
            self.before.append(float(runner.batch_metrics["gradient/loss/norm"]))
            self.after.append(float(torch.cat(gradients).norm()))


torch.manual_seed(3)
model = Reader()
optimizer = torch.optim.Adam(model.parameters(), lr=0.04, eps=1e-3)
watch = GradientWatch()

runner = ReaderRunner(input_key="strip", target_key="codes", output_key="frames")
runner.train(
    model=model,
    engine=CPUEngine(),
    criterion={"ctc": nn.CTCLoss(blank=BLANK)},
    optimizer=optimizer,
    scheduler=torch.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.8),
    loaders={
        "train": DataLoader(Strips(0, 300), batch_size=16, shuffle=True),
        # Off the baseline, so that the last epoch is not the best one.
        "valid": DataLoader(Strips(300, 420, shift=2), batch_size=16),
    },
    callbacks=[
        dl.CriterionCallback(
            input_key={"frames": "log_probs", "frame_count": "input_lengths"},
            target_key={"codes": "targets", "code_count": "target_lengths"},
            metric_key="loss",
            criterion_key="ctc",
        ),
        dl.BackwardCallback(
            metric_key="loss",
            grad_clip_fn=clip_grad_norm_,
            grad_clip_params={"max_norm": 0.5, "norm_type": 2},
            log_gradient=True,
        ),
        watch,
    ],
    num_epochs=5,
    logdir="logs",
    valid_loader="valid",
    valid_metric="loss",
    minimize_valid_metric=True,
    seed=7,
    verbose=True,
    load_best_on_end=True,
)

probe.record("norms before the clip", watch.before)
probe.record("norms after the clip", watch.after)
probe.record("metrics", runner.experiment_metrics)
probe.record("checkpoint names", probe.checkpoints("logs/checkpoints")["names"])
probe.record("best weights", probe.fingerprint(model))
probe.record(
    "last weights",
    probe.fingerprint(torch.load("logs/checkpoints/model.last.pth")),
)
