"""Averages gradients with torch's DDP, wherever `backward` is called and on whichever loss.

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
from bridge.runtime.coordination import sync_points
from bridge.runtime.distributed.networks import Networks

# A runner's losses may reach any part of the model, and `Networks` copies the first weights.
_REQUIRED = {"find_unused_parameters": True, "static_graph": False, "init_sync": False}


class GradientAveraging:
    def __init__(self, module: LightningModule, strategy: DDPStrategy, networks: Networks) -> None:
        self._module, self._strategy, self._networks = module, strategy, networks
        self._accumulators: dict[Tensor, Any] = {}
        """The gradient accumulator of each wrapped parameter. Moving a parameter replaces it."""
        self._wrapped_nodes: set[Any] = set()
        self.scale = 1.0
        """The factor on this rank's gradients, for when the ranks' batches differ in size."""
        self.has_averaged = False
        """Whether a backward pass of the running batch has been averaged."""
        self._unhook = internals.shadow_methods(strategy, configure_ddp=self._configure_ddp)

    def close(self) -> None:
        self._unhook()
        if (wrapper := self._wrapper) is not None:
            internals.remove_reducer_hooks(wrapper)

    @property
    def _wrapper(self) -> DistributedDataParallel | None:
        model = self._strategy.model
        return model if isinstance(model, DistributedDataParallel) else None

    # Wrapping

    def _configure_ddp(self) -> None:
        given = internals.ddp_options(self._strategy)
        if overruled := [
            name for name, value in _REQUIRED.items() if given.get(name, value) != value
        ]:
            notify(f"DDP's options {overruled} are overruled: a runner may train any parameter")
        self._wrap()

    def _wrap(self) -> None:
        """Wrap the trained parameters in DDP. Frozen ones are left out, to save communication."""
        known, strategy = self._networks.parameters, self._strategy
        own = [
            i
            for i, parameter in enumerate(known)
            if _is_trained(parameter) or parameter in self._accumulators
        ]
        wanted = set().union(*sync_points.exchange("sets up DDP", own))
        parameters = [known[index] for index in sorted(wanted)]
        if not parameters:
            return
        _refuse_other_devices(parameters, strategy.root_device)
        earlier = self._wrapper
        if earlier is not None:
            internals.remove_reducer_hooks(earlier)
        with _exposing_only(self._module, parameters), torch.enable_grad():
            strategy.model = self._module
            internals.configure_ddp(strategy, _REQUIRED, earlier)
            self._accumulators = {
                parameter: get_gradient_edge(parameter).node for parameter in parameters
            }
        self._wrapped_nodes = set(self._accumulators.values())
        if (wrapper := self._wrapper) is not None:
            wrapper.device_ids = None  # the runner moves its batches itself

    def _needs_rewrap(self, accumulators: Mapping[Tensor, Any]) -> bool:
        return any(
            self._accumulators.get(parameter) is not node
            for parameter, node in accumulators.items()
        )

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
        inner = [node for node in nodes if node not in self._wrapped_nodes]
        inputs = options["inputs"]
        if inputs:
            chosen = set(inputs)
            reached = {
                node.variable: node for node in nodes if getattr(node, "variable", None) in chosen
            }
        else:  # the parameters that DDP wraps are known already
            reached = {node.variable: node for node in inner if hasattr(node, "variable")}
        others = networks.optimizers_of_others(reached)
        trained = {parameter: node for parameter, node in reached.items() if parameter in networks}
        if inputs and not (trained or others):  # such as the gradient of an input
            return backward(losses)
        trains = bool(trained) or len(inner) < len(nodes)
        overlaps = trains and not (inputs or options["create_graph"]) and self._can_overlap(nodes)
        own = bool(others), self._needs_rewrap(trained), not overlaps
        flags = zip(*sync_points.exchange("runs a backward pass", own, is_brief=True), strict=True)
        has_others, needs_rewrap, defers = map(any, flags)
        if has_others:
            networks.adopt(others)
        if has_others or needs_rewrap:
            self._wrap()
        weighted = losses if self.scale == 1 else [loss * self.scale for loss in losses]
        if defers:
            backward(weighted)
            self.average_existing()
        else:
            self._reduce_during(weighted, backward)
        self.has_averaged = True

    def _can_overlap(self, nodes: list[Any]) -> bool:
        """Whether DDP can reduce during this backward pass.

        It needs dense gradients, and a graph that shows every parameter which gets one.
        """
        kinds = set(map(type, nodes))
        custom_functions = [
            kind for kind in kinds if issubclass(kind, torch.autograd.function.FunctionCtx)
        ]
        if any("Checkpoint" in kind.__name__ for kind in custom_functions):
            return False
        if custom_functions:  # each may run a backward pass of its own, as reversible layers do
            shown = {node.variable for node in nodes if hasattr(node, "variable")}
            if any(
                _is_trained(parameter) and parameter not in shown
                for parameter in self._networks.parameters
            ):
                return False
        lookups = {kind for kind in kinds if kind.__name__.startswith(("Embedding", "Gather"))}
        return not any(
            internals.gives_sparse_gradient(node) for node in nodes if type(node) in lookups
        )

    def _reduce_during(self, losses: list[Tensor], backward: Callable[..., None]) -> None:
        wrapper, strategy = self._wrapper, self._strategy
        if wrapper is None:  # the user's strategy averages by other means
            return backward(losses)
        outer, wrapper.require_backward_grad_sync = wrapper.require_backward_grad_sync, True
        try:
            with torch.enable_grad():
                strategy.pre_backward(losses)  # type: ignore[arg-type]
            backward(losses)
        finally:
            wrapper.require_backward_grad_sync = outer

    def average_existing(self, scale: float = 1.0) -> None:
        """Average the existing `.grad`s, by adding zero to them in a backward pass under DDP.

        Gradients that were averaged before are equal on all ranks, so the mean leaves them as is.
        """
        known = self._networks.parameters
        gradients = {
            i: parameter.grad for i, parameter in enumerate(known) if _is_trained(parameter)
        }
        own = {i: gradient.is_sparse for i, gradient in gradients.items() if gradient is not None}
        with torch.enable_grad():
            needs_rewrap = self._needs_rewrap(
                {known[i]: get_gradient_edge(known[i]).node for i in own}
            )
        per_rank = sync_points.exchange(
            "averages gradients that DDP has not seen", (own, needs_rewrap)
        )
        if any(needs_rewrap for _, needs_rewrap in per_rank):
            self._wrap()
        is_sparse = {known[i]: sparse for flags, _ in per_rank for i, sparse in flags.items()}
        for parameter in is_sparse:
            if parameter.grad is not None and (scale != 1 or parameter.grad.is_sparse):
                parameter.grad = parameter.grad.to_dense() * scale
        with torch.enable_grad(), _unfrozen(list(is_sparse)):
            if roots := [parameter.view_as(parameter) for parameter in is_sparse]:
                zeros = [root.new_zeros(()).expand_as(root) for root in roots]
                self._reduce_during(roots, lambda outputs: internals.run_backward(outputs, zeros))
        for parameter in filter(is_sparse.get, is_sparse):
            assert parameter.grad is not None
            parameter.grad = parameter.grad.to_sparse(1)


def _is_trained(parameter: Tensor) -> bool:
    return parameter.requires_grad and not nn.parameter.is_lazy(parameter)


def _refuse_other_devices(parameters: list[Tensor], device: torch.device) -> None:
    stray = next(
        (parameter for parameter in parameters if parameter.device.type != device.type), None
    )
    if stray is not None:
        raise UnsupportedError(
            f"a trained parameter of shape {list(stray.shape)} is on {stray.device}, and DDP "
            f"averages gradients on {device}",
            fix="move it to the runner's device",
        )


@contextlib.contextmanager
def _unfrozen(parameters: list[Tensor]) -> Iterator[None]:
    frozen = [parameter.requires_grad_() for parameter in parameters if not parameter.requires_grad]
    try:
        yield
    finally:
        for parameter in frozen:
            parameter.requires_grad_(False)


@contextlib.contextmanager
def _exposing_only(module: Any, parameters: list[Tensor]) -> Iterator[None]:
    """Make the module list only these parameters, and no buffers, which DDP would broadcast."""
    model, module.model = module.model, internals.module_of(parameters)
    try:
        with _unfrozen(parameters):
            yield
    finally:
        module.model = model
