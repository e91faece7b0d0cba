import probe
from catalyst.dl import Callback, CallbackOrder, CallbackScope


class History(Callback):
    """Reports each epoch and stage, after the checkpoint callback."""

    def __init__(self):
        super().__init__(order=CallbackOrder.external + 1)

    def on_stage_start(self, runner):
        probe.record("weights at start", probe.fingerprint(runner.model))

    def on_epoch_end(self, runner):
        probe.record(
            f"{runner.stage} epoch {runner.epoch}",
            {
                "global_epoch": runner.global_epoch,
                "is_best_valid": runner.is_best_valid,
                "names": sorted(runner.epoch_metrics),
                "metrics": runner.epoch_metrics,
            },
        )

    def on_stage_end(self, runner):
        probe.record("weights at end", probe.fingerprint(runner.model))


class EpochCounter(Callback):
    """Declared by the first stage only, and lives through all of them."""

    def __init__(self):
        super().__init__(order=CallbackOrder.logging, scope=CallbackScope.experiment)
        self.epochs = 0

    def on_epoch_start(self, runner):
        self.epochs += 1

    def on_stage_end(self, runner):
        probe.record(
            "totals",
            [self.epochs, runner.global_batch_step, runner.global_sample_step],
        )


class Predictions(Callback):
    def __init__(self):
        super().__init__(order=CallbackOrder.internal)

    def on_batch_end(self, runner):
        probe.record(runner.loader_key, runner.output["logits"][0])
