"""Gradients averaged by torch's DDP, whoever calls `backward` and whatever the loss reaches.

Under manual optimisation Lightning prepares DDP from the loss, not from a forward pass. So the
runner keeps its own model, and DDP wraps the LightningModule with a list of the trained parameters.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge
from torch.nn.parallel import DistributedDataParallel

from bridge.errors import UnsupportedError
from bridge.notices import notify
from bridge.runtime import internals
from bridge.runtime.backwards import backwards_through, graph_of
from bridge.runtime.distributed import sync_points
from bridge.runtime.distributed.networks import Networks

# A runner's losses may reach any part of the model, and `Networks` copies the first weights.
_REQUIRED = {"find_unused_parameters": True, "static_graph": False, "init_sync": False}


class GradientAveraging:
    def __init__(self, module: LightningModule, strategy: DDPStrategy, networks: Networks) -> None:
        self._module, self._strategy, self._networks = module, strategy, networks
        self._accumulators: dict[Tensor, Any] = {}
        """Of the parameters that DDP wraps. Moving a parameter gives it a new one."""
        self._wrapped_nodes: set[Any] = set()
        self.scale = 1.0
        """Weights this rank's gradients, where the ranks' batches are uneven."""
        self.has_averaged = False
        """Whether a backward pass of the running batch has been averaged."""
        vars(strategy)["configure_ddp"] = self._configure_ddp

    def close(self) -> None:
        del vars(self._strategy)["configure_ddp"]
        if (wrapper := self._wrapper) is not None:
            internals.remove_reducer_hooks(wrapper)

    @property
    def _wrapper(self) -> DistributedDataParallel | None:
        model = self._strategy.model
        return model if isinstance(model, DistributedDataParallel) else None

    # Wrapping

    def _configure_ddp(self) -> None:
        given = internals.ddp_options(self._strategy)
        if overruled := [name for name, it in _REQUIRED.items() if given.get(name, it) != it]:
            notify(f"DDP's options {overruled} are overruled: a runner may train any parameter")
        self._wrap()

    def _wrap(self) -> None:
        """Frozen parameters are left out until they thaw, so that they cost no communication."""
        known, strategy = self._networks.parameters, self._strategy
        own = [i for i, it in enumerate(known) if _is_trained(it) or it in self._accumulators]
        wanted = set().union(*sync_points.exchange("sets up DDP", own))
        parameters = [known[index] for index in sorted(wanted)]
        if not parameters:
            return
        _refuse_other_devices(parameters, strategy.root_device)
        earlier = self._wrapper
        if earlier is not None:
            internals.remove_reducer_hooks(earlier)
        with _showing_only(self._module, parameters), torch.enable_grad():
            strategy.model = self._module
            internals.configure_ddp(strategy, _REQUIRED, earlier)
            self._accumulators = {it: get_gradient_edge(it).node for it in parameters}
        self._wrapped_nodes = set(self._accumulators.values())
        if (wrapper := self._wrapper) is not None:
            wrapper.device_ids = None  # the runner moves its batches itself

    def _misses(self, accumulators: Mapping[Tensor, Any]) -> bool:
        return any(self._accumulators.get(it) is not node for it, node in accumulators.items())

    # Backward passes

    @contextlib.contextmanager
    def batch(self) -> Iterator[None]:
        try:
            with backwards_through(self._backward):
                yield
        finally:
            self.has_averaged = False

    def _backward(
        self, losses: list[Tensor], backward: Callable[..., None], options: Mapping[str, Any]
    ) -> None:
        nodes, networks = graph_of(losses), self._networks
        inner = [it for it in nodes if it not in self._wrapped_nodes]
        inputs = options["inputs"]
        if inputs:
            chosen = set(inputs)
            reached = {it.variable: it for it in nodes if getattr(it, "variable", None) in chosen}
        else:  # those that DDP wraps need no look
            reached = {it.variable: it for it in inner if hasattr(it, "variable")}
        others = networks.optimizers_of_others(reached)
        trained = {it: node for it, node in reached.items() if it in networks}
        if inputs and not (trained or others):  # the gradient of a batch, say
            return backward(losses)
        trains = bool(trained) or len(inner) < len(nodes)
        overlaps = trains and not (inputs or options["create_graph"]) and self._can_overlap(nodes)
        own = bool(others), self._misses(trained), not overlaps
        flags = zip(*sync_points.exchange("runs a backward pass", own, is_brief=True), strict=True)
        has_others, misses, defers = map(any, flags)
        if has_others:
            networks.adopt(others)
        if has_others or misses:
            self._wrap()
        weighted = losses if self.scale == 1 else [it * self.scale for it in losses]
        if defers:
            backward(weighted)
            self.average_existing()
        else:
            self._reduce_during(weighted, backward)
        self.has_averaged = True

    def _can_overlap(self, nodes: list[Any]) -> bool:
        """DDP needs dense gradients, and a graph that shows every parameter which gets one."""
        kinds = set(map(type, nodes))
        own_functions = [it for it in kinds if issubclass(it, torch.autograd.function.FunctionCtx)]
        if any("Checkpoint" in it.__name__ for it in own_functions):
            return False
        if own_functions:  # each may run a backward pass of its own, as reversible layers do
            shown = {it.variable for it in nodes if hasattr(it, "variable")}
            if any(_is_trained(it) and it not in shown for it in self._networks.parameters):
                return False
        lookups = {it for it in kinds if it.__name__.startswith(("Embedding", "Gather"))}
        return not any(internals.gives_sparse_gradient(it) for it in nodes if type(it) in lookups)

    def _reduce_during(self, losses: list[Tensor], backward: Callable[..., None]) -> None:
        wrapper, strategy = self._wrapper, self._strategy
        if wrapper is None:  # the user's strategy has its own way
            return backward(losses)
        outer, wrapper.require_backward_grad_sync = wrapper.require_backward_grad_sync, True
        try:
            with torch.enable_grad():
                strategy.pre_backward(losses)  # type: ignore[arg-type]
            backward(losses)
        finally:
            wrapper.require_backward_grad_sync = outer

    def average_existing(self, scale: float = 1.0) -> None:
        """Average `.grad` as it stands, by adding zero to it in a backward pass that DDP follows.

        What had been averaged before is equal on all ranks, and so survives the mean.
        """
        known = self._networks.parameters
        gradients = {i: it.grad for i, it in enumerate(known) if _is_trained(it)}
        own = {i: it.is_sparse for i, it in gradients.items() if it is not None}
        with torch.enable_grad():
            misses = self._misses({known[i]: get_gradient_edge(known[i]).node for i in own})
        everyones = sync_points.exchange("averages gradients that DDP has not seen", (own, misses))
        if any(misses for _, misses in everyones):
            self._wrap()
        is_sparse = {known[i]: sparse for each, _ in everyones for i, sparse in each.items()}
        for parameter in is_sparse:
            if parameter.grad is not None and (scale != 1 or parameter.grad.is_sparse):
                parameter.grad = parameter.grad.to_dense() * scale
        with torch.enable_grad(), _thawed(list(is_sparse)):
            if roots := [it.view_as(it) for it in is_sparse]:
                zeros = [it.new_zeros(()).expand_as(it) for it in roots]
                self._reduce_during(roots, lambda it: internals.run_backward(it, zeros))
        for parameter in filter(is_sparse.get, is_sparse):
            assert parameter.grad is not None
            parameter.grad = parameter.grad.to_sparse(1)


def _is_trained(parameter: Tensor) -> bool:
    return parameter.requires_grad and not nn.parameter.is_lazy(parameter)


def _refuse_other_devices(parameters: list[Tensor], device: torch.device) -> None:
    stray = next((it for it in parameters if it.device.type != device.type), None)
    if stray is not None:
        raise UnsupportedError(
            f"a trained parameter of shape {list(stray.shape)} is on {stray.device}, and DDP "
            f"averages gradients on {device}",
            fix="move it to the runner's device",
        )


@contextlib.contextmanager
def _thawed(parameters: list[Tensor]) -> Iterator[None]:
    frozen = [it.requires_grad_() for it in parameters if not it.requires_grad]
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)


@contextlib.contextmanager
def _showing_only(module: Any, parameters: list[Tensor]) -> Iterator[None]:
    """DDP lists the module's parameters once. It finds no buffers, so it never sends them."""
    model, module.model = module.model, internals.module_of(parameters)
    try:
        with _thawed(parameters):
            yield
    finally:
        module.model = model
