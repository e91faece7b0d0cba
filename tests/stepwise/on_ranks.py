"""Run by test_ranks.py. Each rank has its own seed and folder, to show whose count."""

import os

import torch

from bridge.stepwise import BasicPipeline, BasicTrainer
from tests.stepwise.parts import make_pipeline

RANK = int(os.environ.get("RANK", 0))


class Disagreeing(BasicPipeline):
    """Draws its own data, writes by itself, and keeps improving on rank 1 alone."""

    score = 0

    def train_step(self):
        self._net(torch.randn(4, 4)).square().mean().backward()
        self._opt.step()
        self._net.zero_grad()
        return {"reward": float(RANK)}

    def validate(self):
        self.score += RANK
        return {"score": self.score}

    def checkpoint(self, save_path, step, val_metric=None):
        torch.save({}, f"{save_path}/own-{step}")


def train(name, pipeline, val_mode="loss", patience=9, **arguments):
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(pipeline._opt, "max", patience=0)
    scheduler = plateau if val_mode == "score" else None
    trainer = BasicTrainer(pipeline, f"{name}_{RANK}", 3, patience, scheduler, val_mode)
    trainer.train(accelerator="cpu", devices=2, **arguments)
    assert pipeline._train_batcher.terminations == 1
    torch.save(pipeline._net.state_dict(), f"{name}_{RANK}.pt")


train("full", make_pipeline(size=8, random=False, seed=RANK), max_steps=7)
train("bf16", make_pipeline(size=8, random=False, seed=RANK), max_steps=7, precision="bf16-mixed")
train("own", make_pipeline(Disagreeing, seed=RANK), "score", patience=2)
