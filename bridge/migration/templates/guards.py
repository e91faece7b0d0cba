"""Stops a run that the Lightning code was not written for, before it could train differently."""

import traceback
from collections.abc import Mapping
from typing import Any, NoReturn

from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau
from torch.utils.data import DataLoader, DistributedSampler


def require(holds: object) -> None:
    if not holds:
        refuse(f"`{traceback.extract_stack(limit=2)[0].line}` does not hold")


def refuse(cause: str = "none of the conditions above holds") -> NoReturn:
    raise RuntimeError(
        f"This script was migrated for other settings: {cause}. Migrate the old script again with "
        "the arguments of this run, or adapt the Lightning code and delete the check."
    )


def kind_of(part: Any) -> Any:
    """Parts of one kind need the same code. For a dict, its keys with their kinds."""
    if isinstance(part, Mapping):
        return [(key, kind_of(member)) for key, member in part.items()]
    if isinstance(part, Optimizer):
        return "optimizer" if type(part).__module__.startswith("torch.") else "custom optimizer"
    if isinstance(part, ReduceLROnPlateau):
        return "plateau scheduler"
    if isinstance(part, LRScheduler):
        by_batch = any(kind.__name__ == "BatchScheduler" for kind in type(part).__mro__)
        return (
            "cycle"
            if isinstance(part, CyclicLR | OneCycleLR)
            else "batch " * by_batch + "scheduler"
        )
    if type(part) is DataLoader:
        kinds = (type(one) for one in (part.sampler, part.batch_sampler) if one is not None)
        special = (
            kind.__name__
            for kind in kinds
            if kind is DistributedSampler or not kind.__module__.startswith("torch.")
        )
        return next(special, "loader")
    return None if part is None else "module" if callable(part) else type(part).__name__


def holds_all(optimizer: Optimizer, model: Any) -> bool:
    """Lightning clips the optimizer's gradients, where Catalyst clipped the model's."""
    held = {parameter for group in optimizer.param_groups for parameter in group["params"]}
    members = model.values() if isinstance(model, Mapping) else [model]
    return all(one in held for own in members for one in own.parameters() if one.requires_grad)


class Ported:
    """Stands where one of Catalyst's callbacks stood. The module or the Trainer does its work."""

    def __init__(self, label: str, /, **settings: Any) -> None:
        vars(self).update(settings, _label=label, _is_used=False)

    def use(self) -> None:
        """Catalyst's would have remembered an earlier training."""
        if vars(self)["_is_used"]:
            refuse(f"one `{label_of(self)}` serves a second training")
        vars(self)["_is_used"] = True

    def __setattr__(self, name: str, value: Any) -> None:
        refuse(f"`{name}` of a `{label_of(self)}` is changed after it was made")


class NotPorted(Ported):
    """Stands for a callback or a logger that the migrated run did not use."""

    def __init__(self, label: str, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(f"{label}, which was not migrated")


def label_of(callback: Any) -> str:
    return (
        str(vars(callback)["_label"]) if isinstance(callback, Ported) else type(callback).__name__
    )


def labels_of(callbacks: Any) -> list[Any]:
    if isinstance(callbacks, Mapping):
        return [(key, label_of(callback)) for key, callback in callbacks.items()]
    return [label_of(callback) for callback in callbacks or ()]
