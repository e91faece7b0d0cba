"""Trainer settings under which a runner would train differently, refused before the first step."""

from lightning.pytorch import Trainer

from bridge.errors import UnsupportedError


def refuse_unfit_trainer(trainer: Trainer) -> None:
    every_epoch = "a runner validates once in each epoch; PeriodicLoaderCallback skips epochs"
    problems = [
        (trainer.world_size > 1, "several processes are not supported", "devices=1"),
        (trainer.precision != "32-true", "only full precision is supported", 'precision="32-true"'),
        (trainer.check_val_every_n_epoch != 1, every_epoch, "check_val_every_n_epoch=1"),
        (repr(trainer.val_check_interval) != "1.0", every_epoch, "val_check_interval=1.0"),
        (
            vars(trainer)["overfit_batches"] != 0,
            "use the runner's `overfit` instead",
            "overfit_batches=0",
        ),
    ]
    found = [(reason, setting) for applies, reason, setting in problems if applies]
    if found:
        reasons, settings = zip(*found, strict=True)
        raise UnsupportedError(
            f"this Trainer cannot run a Catalyst runner: {'; '.join(dict.fromkeys(reasons))}",
            fix=f"pass {', '.join(settings)}",
        )
