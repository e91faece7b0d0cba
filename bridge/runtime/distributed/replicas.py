"""Keeps the ranks of a run in step: their shares of each loader, and their models."""

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import distributed as dist
from torch import nn
from torch.optim import Optimizer

from bridge.base import ranks
from bridge.base.fingerprints import checksum
from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.coordination import random_state, sync_points
from bridge.runtime.distributed import settings, shares
from bridge.runtime.distributed.averaging import GradientAveraging
from bridge.runtime.distributed.networks import Networks, live_instances
from bridge.runtime.distributed.schedules import SchedulerPacing
from bridge.runtime.distributed.scores import Gatherers, gatherers_in
from bridge.runtime.distributed.steps import SynchronizedSteps
from bridge.runtime.scaling import BatchMode
from bridge.runtime.stage import Stage, is_training_loader
from bridge.utils.loaders import length_of, measured_batch_size, nominal_batch_size


class Alone:
    """A run in one process, where nothing needs synchronising."""

    def share_of(self, name: str, loader: Any) -> Any:
        """Return the part of a loader that this rank runs."""
        return loader

    def most(self, number: int) -> int:
        """Return the maximum of a number over the ranks."""
        return number

    def least(self, number: int) -> int:
        """Return the minimum of a number over the ranks."""
        return number

    def exchanges(self) -> int:
        """Return the number of collective calls so far, including those of users' code."""
        return 0

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Wrap other loaders that run in the middle of the current one."""
        return contextlib.nullcontext()

    def batch(self, with_gradients: bool) -> contextlib.AbstractContextManager[Any]:
        """Wrap one batch of the runner."""
        return contextlib.nullcontext()

    def before_start(self) -> None: ...
    def after_start(self) -> None: ...
    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        """Set the model and the parameters to keep equal on all ranks."""

    def start_loader(self, name: str) -> None: ...
    def prepare_loader(self) -> None: ...
    def start_batch(self, batch: Any) -> None: ...
    def end_loader(self, name: str) -> None: ...
    def barrier(self, action: str) -> None: ...
    def after_end(self) -> None: ...
    def close(self) -> None: ...


class _Share(NamedTuple):
    whole: Any
    own: Any
    is_part: bool
    """Whether the other ranks run different rows."""


class Replicas(Alone):
    """A run on several ranks. In a stage that only evaluates, every rank runs every batch."""

    def __init__(self, module: LightningModule, stage: Stage, mode: BatchMode) -> None:
        self._stage, self._mode, self._trains = stage, mode, stage.trains
        self._strategy = strategy = module.trainer.strategy
        self._shares: dict[str, _Share] = {}
        self._weights: deque[float] = deque()
        self._weight = 1 / dist.get_world_size()
        self._loader = ""
        self._first_batches: dict[str, int | None] = {}
        """The first batch's checksum, for each running stream that is assumed not to be split."""
        self._networks = Networks(strategy.root_device)
        self._pacing = SchedulerPacing(stage)
        self._averaging: GradientAveraging | None = None
        self._steps: SynchronizedSteps | None = None
        if isinstance(strategy, DDPStrategy) and module.trainer.state.fn == "fit":
            self._averaging = GradientAveraging(module, strategy, self._networks)
            self._steps = SynchronizedSteps(self._networks, self._averaging)
        if not sync_points.is_connected():  # Lightning has started the ranks
            sync_points.connect(internals.default_store(), dist.get_rank(), dist.get_world_size())

    # The stage

    def before_start(self) -> None:
        settings.share_logdir(self._stage)

    def after_start(self) -> None:
        settings.share_callbacks_logdirs(self._stage)
        if self._trains:
            settings.compare_stage(self._stage)

    def follow(self, model: nn.Module | None, parameters: list[nn.Parameter]) -> None:
        self._networks.follow(model, parameters)

    def barrier(self, action: str) -> None:
        sync_points.exchange(action)

    def after_end(self) -> None:
        random_state.take_from_first_rank("has ended a stage")
        self._strategy.barrier()  # rank 0 holds the store, and must not end while another reads it

    def close(self) -> None:
        if self._steps is not None and self._averaging is not None:
            self._steps.close()
            self._averaging.close()
        ranks.share.can_pool = ranks.share.is_part = False

    # Loaders

    def share_of(self, name: str, loader: Any) -> Any:
        if name not in self._shares or self._shares[name].whole is not loader:
            self._shares[name] = _Share(loader, *self._make_share(name, loader))
        return self._shares[name].own

    def _make_share(self, name: str, loader: Any) -> tuple[Any, bool]:
        if not (self._trains and name.startswith(("train", "valid"))):
            if totalling := self._gatherers().of_totals:
                notify(f"each rank runs all of `{name}`, so {totalling} may count rows repeatedly")
            return loader, False  # the loader is run for its predictions, and none may be missing
        trains = is_training_loader(name)
        loader = loader if trains else shares.without_distributed_sampler(loader)
        if shares.is_split_by_rank(name, loader):
            if not trains:
                self._warn_of_partial_scores(name)
            return shares.pad(name, loader, self._weights) if trains else loader, True
        size = str(nominal_batch_size(loader))
        settings.compare("shares out a loader", {f"the batch size of `{name}`": size})
        if self._mode is BatchMode.REPLICATED or (not trains and self._validates_whole()):
            return loader, False
        splits = self._mode is BatchMode.SPLIT
        assigner = shares.BatchAssigner(dist.get_rank(), dist.get_world_size(), trains, splits)
        return shares.share_of(name, loader, assigner, self._weights), True

    def _gatherers(self) -> Gatherers:
        """Return the gatherers of all ranks, since some callbacks exist on only one."""
        per_rank = sync_points.exchange("shares out a loader", gatherers_in(self._stage))
        return Gatherers(
            *(next(filter(None, names), None) for names in zip(*per_rank, strict=True))
        )

    def _validates_whole(self) -> bool:
        whole, sharing, totalling = self._gatherers()
        if whole and totalling:
            raise UnsupportedError(
                f"{whole} may gather a score, so every rank must run the whole validation, but "
                f"{totalling} adds up the ranks' results, and would count each row once for each",
                fix=f"take the collective call out of {totalling}, or gather in {whole} too",
            )
        if whole:
            notify(f"every rank runs the whole validation, since {whole} may gather a score")
        if whole and sharing:
            notify(f"{sharing} gathers each validation row from every rank: a count is too high")
        return bool(whole)

    def _warn_of_partial_scores(self, name: str) -> None:
        if culprit := self._gatherers().of_all_rows:
            notify(
                f"{culprit} sees only its rank's rows of `{name}`, so a score that it gathers is a "
                "mean over the ranks; give every rank the whole dataset for that of one process"
            )

    def start_loader(self, name: str) -> None:
        self._loader = name
        self._weights.clear()
        ranks.share.can_pool, ranks.share.samples = False, 0
        ranks.share.is_part = name in self._shares and self._shares[name].is_part
        is_validation = self._trains and name.startswith("valid") and name in self._shares
        if is_validation and not ranks.share.is_part and shares.is_stream(self._shares[name].own):
            self._first_batches[name] = None

    def prepare_loader(self) -> None:
        """Synchronise after the loader's start event, in which callbacks may replace anything."""
        self._networks.copy_new_weights()
        if is_training_loader(self._loader):
            self._networks.long_lived.update(live_instances(Optimizer))
            whole, own, _ = self._shares.get(self._loader, (None, None, False))
            self._pacing.start_loader(length_of(whole), length_of(own))

    def end_loader(self, name: str) -> None:
        self._set_weight(None)
        if self._stage.seeds_its_loop:
            random_state.take_from_first_rank(f"ends the loader `{name}`")
        ranks.share.can_pool, ranks.share.is_part = ranks.share.is_part, False
        if name in self._first_batches:
            self._pool_if_split(name)
        if is_training_loader(name):
            self._networks.realign()

    def _pool_if_split(self, name: str) -> None:
        if not sync_points.all_agree(f"ends the loader `{name}`", self._first_batches.pop(name)):
            ranks.share.can_pool = True
            shares.notify_of_own_share(name)
            self._warn_of_partial_scores(name)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        loader, weights = self._loader, list(self._weights)
        with ranks.own_share():
            yield
        self._loader = loader
        self._weights.clear()
        self._weights.extend(weights)

    # Batches

    def most(self, number: int) -> int:
        rates = [] if self._steps is None else self._steps.take_rates()
        action = "goes on to the next batch"
        per_rank = sync_points.exchange(action, (number, rates), is_brief=True)
        _check_same_steps([rates for _, rates in per_rank])
        return max(number for number, _ in per_rank)

    def least(self, number: int) -> int:
        return -self.most(-number)

    def exchanges(self) -> int:
        return internals.count_collectives()

    def start_batch(self, batch: Any) -> None:
        self._set_weight(self._weights.popleft() if self._weights else None)
        ranks.share.samples += measured_batch_size(batch) or 1
        if self._first_batches.get(self._loader, 0) is None:
            self._first_batches[self._loader] = checksum(batch)

    def _set_weight(self, weight: float | None) -> None:
        self._weight = 1 / dist.get_world_size() if weight is None else weight
        if self._averaging is not None:
            self._averaging.scale = round(self._weight * dist.get_world_size(), 12)

    @contextlib.contextmanager
    def batch(self, with_gradients: bool) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if is_training_loader(self._loader):
                stack.enter_context(self._pacing.batch())
            if with_gradients and self._steps is not None:
                stack.enter_context(self._steps.batch())
            yield


def _check_same_steps(per_rank: list[list[list[float]]]) -> None:
    for rank, rates in enumerate(per_rank):
        if rates != per_rank[0]:
            first, other = (
                f"{len(steps)} optimizer steps, at rates {steps}" for steps in (per_rank[0], rates)
            )
            raise sync_points.RanksDivergedError(
                f"in one batch rank 0 took {first}, but rank {rank} took {other}",
                fix="decide on a step and its rate by what all ranks share, such as the gradients",
            )
