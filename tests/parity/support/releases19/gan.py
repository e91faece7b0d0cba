"""A conditional Wasserstein GAN, through `GanRunner.train`."""

from collections import OrderedDict

import probe
import torch
from catalyst import dl
from catalyst.dl import callbacks
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Conditional(nn.Linear):
    def forward(self, rows, condition):
        return super().forward(torch.cat([rows, condition], dim=1)).tanh()


class Penalty(nn.Module):
    def forward(self, fake_data, real_data, critic, critic_condition_args):
        return (
            critic((fake_data.detach() + 2 * real_data) / 3, *critic_condition_args).square().mean()
        )


class Mean(nn.Module):
    def forward(self, fake_logits):
        return fake_logits.mean()


def all_callbacks():
    def mean_of(key, prefix, sign):
        keys = {key: "fake_logits"}
        return callbacks.CriterionOutputOnlyCallback(
            keys, criterion_key="mean", prefix=prefix, multiplier=sign
        )

    return OrderedDict(
        fooling=mean_of("fake_logits", "loss_g", -1),
        real=mean_of("real_logits", "real", -1),
        fake=mean_of("fake_logits", "fake", 1),
        penalty=callbacks.GradientPenaltyCallback(
            condition_keys=["label"],
            critic_model_key="discriminator",
            criterion_key="penalty",
            prefix="penalty",
        ),
        total=callbacks.CriterionAggregatorCallback("loss_d", ["real", "fake", "penalty"], "mean"),
        distance=callbacks.WassersteinDistanceCallback("distance", "real_logits", "fake_logits"),
        step_g=callbacks.OptimizerCallback(optimizer_key="generator", loss_key="loss_g"),
        step_d=callbacks.WeightClampingOptimizerCallback(
            optimizer_key="discriminator", loss_key="loss_d", weight_clamp_value=0.1
        ),
    )


def train():
    torch.manual_seed(3)
    features, labels = probe.digits(0, 60).tensors
    rows = TensorDataset(features, torch.randn(60, 4), labels[:, None] / 10)
    model = nn.ModuleDict({"generator": Conditional(5, 64), "discriminator": Conditional(65, 1)})
    runner = dl.GanRunner(
        input_batch_keys=["data", "noise", "label"],
        fake_condition_keys=["label"],
        real_condition_keys=["label"],
    )
    runner.train(
        model=model,
        loaders=OrderedDict(train=DataLoader(rows, batch_size=8, shuffle=True)),
        callbacks=all_callbacks(),
        phase2callbacks={
            "generator_train": ["fooling", "step_g"],
            "discriminator_train": ["real", "fake", "penalty", "total", "distance", "step_d"],
        },
        criterion={"mean": Mean(), "penalty": Penalty()},
        optimizer={key: torch.optim.SGD(it.parameters(), lr=0.2) for key, it in model.items()},
        num_epochs=2,
        main_metric="loss_g",
        state_kwargs={
            "valid_loader": "train",
            "generator_train_phase": "generator_train",
            "generator_train_num": 1,
            "discriminator_train_phase": "discriminator_train",
            "discriminator_train_num": 2,
        },
        logdir="gan",
        initial_seed=5,
    )
    values = runner.state.metric_manager.epoch_values
    probe.record("gan", [list(runner.callbacks), list(runner.loggers), values])
    probe.record("gan weights", probe.fingerprint(model))
