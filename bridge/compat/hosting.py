"""For migrated projects that still need a Catalyst runner: its stages, under LightningCLI.

The YAML of such a project is the old config, one stage a file, in Lightning's spelling. It is put
together again here and built by the release's own rules, so the numbers cannot drift.
"""

import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.cli import LightningCLI

from bridge import releases
from bridge.compat import hook
from bridge.compat.reassembly import StageFile, run_stage_files
from bridge.errors import UsageError
from bridge.notices import printing_notices
from bridge.runtime import internals
from bridge.runtime.checkpoints.io import load_checkpoint
from bridge.runtime.loop.module import StageModule
from bridge.runtime.stage import Stage
from bridge.settings import run_settings

__all__ = ["HostedCLI", "HostedModule", "run_stages"]

_INSIDE_A_SECTION = re.compile(r"--model\.(init_args\.)?(?!init_args\.)\w+\.[^=]+")


class HostedModule(StageModule):
    """A LightningModule that runs one stage of a Catalyst runner.

    The arguments stay descriptions until the runner builds them, each under its own seed.

    Args:
        stage: The stage's name.
        release: The Catalyst release to behave as. Like the next five, only in the first stage.
        imports: Modules that are imported first, for what they register or set up.
        runner: The runner.
        experiment: The experiment of 19.x and 20.x.
        network: The model.
        shared: The rest of the old config's top level.
        criterion: The stage's criterion, or several.
        optimizer: Its optimizer, or several.
        scheduler: Its scheduler, or several.
        loaders: Its datasets and their loaders.
        callbacks: Its Catalyst callbacks, by name.
        settings: Whatever else the stage had. In 22.x, the arguments of its call.
    """

    # Bare `dict`s, since LightningCLI would build a `class_path` inside any more exact type.
    def __init__(
        self,
        stage: str,
        release: str | None = None,
        imports: list[str] | None = None,
        runner: dict | None = None,
        experiment: dict | None = None,
        network: dict | None = None,
        shared: dict | None = None,
        criterion: dict | None = None,
        optimizer: dict | None = None,
        scheduler: dict | None = None,
        loaders: dict | None = None,
        callbacks: dict | None = None,
        settings: dict | None = None,
    ) -> None:
        LightningModule.__init__(self)  # the rest follows when the runner reaches this stage
        self._name, self._release, self._imports = stage, release, imports or []
        self._whole_run = {
            "runner": runner,
            "experiment": experiment,
            "network": network,
            "shared": shared,
        }
        self._sections = {
            "criterion": criterion,
            "optimizer": optimizer,
            "scheduler": scheduler,
            "loaders": loaders,
            "callbacks": callbacks,
            "settings": settings,
        }
        self._first_weights: dict[str, Any] | None = None

    def setup(self, stage: str) -> None:
        if "stage" not in vars(self):
            raise UsageError("a HostedModule runs only under HostedCLI", fix="use `python main.py`")
        super().setup(stage)
        if self._first_weights is not None:
            self.load_state_dict(self._first_weights)
            self._first_weights = None


class HostedCLI(LightningCLI):
    """`fit` runs a project's first stage; `--ckpt_path` gives the weights that it starts from."""

    def __init__(self, args: list[str] | None = None, run: bool = True) -> None:
        for word in sys.argv[1:] if args is None else args:
            if flag := _INSIDE_A_SECTION.match(word):
                problem = f"LightningCLI would pass on `{flag[0]}` as text, or drop its neighbours"
                raise UsageError(problem, fix="change it in the YAML")
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"  # "auto" takes a Mac's GPU
        super().__init__(
            HostedModule,
            subclass_mode_model=True,
            save_config_callback=None,
            seed_everything_default=False,
            auto_configure_optimizers=False,
            trainer_defaults={"accelerator": accelerator, "inference_mode": False},
            args=args,
            run=run,
        )

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {"fit": LightningCLI.subcommands()["fit"]}

    def fit(self, model: HostedModule, ckpt_path: str | None = None, **_: Any) -> None:
        if ckpt_path is not None:
            model._first_weights = load_checkpoint(ckpt_path)["state_dict"]
        _run([self])

    def _stage_file(self) -> StageFile:
        module, epochs = self._hosted, self.trainer.max_epochs
        given = self.config[self.subcommand] if self.subcommand else self.config
        seed = None if given["seed_everything"] is False else given["seed_everything"]
        return StageFile(module._name, epochs, seed, module._whole_run, module._sections)

    @property
    def _hosted(self) -> HostedModule:
        assert isinstance(self.model, HostedModule)
        return self.model


def run_stages(configs: Sequence[str]) -> None:
    """Run the stages of these YAML files in order, with one runner."""
    _run([HostedCLI(["--config", config], run=False) for config in configs])


def _run(clis: list[HostedCLI]) -> None:
    first = clis[0]._hosted
    if first._release is None:
        raise UsageError(
            f"the stage `{first._name}` goes on from the runner of the stages before it",
            fix="run `python main.py` for all of them",
        )
    release = releases.find(first._release)
    hook.install(release)
    waiting = list(clis)

    def supply(stage: Stage) -> tuple[Trainer, StageModule]:
        named = (cli for cli in clis if cli._hosted._name == stage.title)
        cli = next(named, None) or (waiting.pop(0) if len(waiting) > 1 else waiting[0])
        trainer = cli.instantiate_trainer()
        internals.set_max_epochs(trainer, -1)  # the runner has been given them, and may decide
        StageModule.__init__(cli._hosted, stage, epochs_from_trainer=False)
        return trainer, cli._hosted

    def prepare() -> None:
        for name in first._imports:
            importlib.import_module(name)

    with printing_notices(), run_settings.using(supply_trainer=supply):
        run_stage_files(release, [cli._stage_file() for cli in clis], prepare)
