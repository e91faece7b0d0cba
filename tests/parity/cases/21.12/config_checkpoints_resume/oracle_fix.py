"""After a resume, an epoch must beat the folder's best.pth to replace it."""

from pathlib import Path

import torch
from catalyst import dl

Saver = dl.CheckpointCallback
on_stage_start, prepare_log = Saver.on_stage_start, Saver._prepare_metrics_log


def start_from_earlier_best(self, runner):
    on_stage_start(self, runner)
    self.earlier, path = None, Path(self.logdir, "best.pth")
    if runner.global_epoch_step and path.exists():
        self.earlier = torch.load(path, weights_only=False)
        self.best_score = self.earlier["epoch_metrics"][self.loader_key][self.metric_key]


def log_earlier_best(self, *last):
    log, best = prepare_log(self, *last), self.earlier
    if best and best["epoch_metrics"][self.loader_key][self.metric_key] == self.best_score:
        name = f"{best['stage_key']}.{best['stage_epoch_step']}"
        log["best"] = {**best["epoch_metrics"], "_score_": name}
    return log


Saver.on_stage_start, Saver._prepare_metrics_log = start_from_earlier_best, log_earlier_best
