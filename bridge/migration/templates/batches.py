"""What is done to a batch before the model sees it, and to the outputs afterwards."""

import math
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer
from lightning_utilities import apply_to_collection
from torch import Tensor


def named(batch: Any, inputs: Any, target: str) -> Any:
    """A tuple or a list as a dict: the inputs, then perhaps the target. Any other as it is."""
    if not isinstance(batch, list | tuple):
        return batch
    if len(batch) == 2 and not isinstance(inputs, list | tuple):
        return {inputs: batch[0], target: batch[1]}
    keys = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if hasattr(batch, "_asdict") and (inputs is None or set(keys) <= batch._asdict().keys()):
        return batch._asdict()
    first, *others = batch
    if isinstance(inputs, list | tuple) and len(batch) <= 2:  # they may come as one member
        is_group = isinstance(first, list | tuple) and len(first) == len(keys) > 1
        if isinstance(first, Mapping) and set(keys) <= first.keys():
            batch = [*(first[key] for key in keys), *others]
        elif is_group and all(hasattr(part, "shape") for part in first):
            batch = [*first, *others]
    has_target = len(batch) == len(keys) + 1
    return dict(zip([*keys, target] if has_target else keys, batch, strict=False))


def named_inputs(batch: Any, inputs: Any, target: str) -> Any:
    """A batch to predict on may also be the model's input itself."""
    return (
        {inputs: batch} if isinstance(batch, Tensor | np.ndarray) else named(batch, inputs, target)
    )


def size_of(batch: Any) -> int:
    """The length of a batch's first value."""
    if hasattr(batch, "shape"):
        return int(batch.shape[:2][-1])
    values = batch if isinstance(batch, list | tuple | Mapping) else vars(batch)
    parts = values.values() if isinstance(values, Mapping) else values
    sized = (part for part in parts if isinstance(part, Sized) and getattr(part, "ndim", 1) > 0)
    return next(map(len, sized), 1)


def as_several(result: Any) -> Any:
    return result if isinstance(result, list | tuple) else [result]


def mixup(batch: dict[str, Tensor], keys: list[str], alpha: float) -> tuple[float, Tensor]:
    """Blends each row with a random other. Returns the share that stays, and the others' places."""
    share = np.random.beta(alpha, alpha) if alpha > 0 else 1
    others = torch.randperm(len(batch[keys[0]]))
    for key in keys:
        batch[key] = share * batch[key] + (1 - share) * batch[key][others]
    return share, others


def cutmix(batch: dict[str, Tensor], keys: list[str], alpha: float) -> tuple[float, Tensor]:
    """Pastes a box of a random other image into each. Returns what `mixup` does."""
    share = np.random.beta(alpha, alpha) if alpha > 0 else 1
    others, (height, width) = torch.randperm(len(batch[keys[0]])), batch[keys[0]].shape[2:4]

    def span(length: int) -> slice:
        centre, reach = np.random.randint(length), int(length * math.sqrt(1 - share)) // 2
        return slice(max(centre - reach, 0), min(centre + reach, length))

    rows, columns = span(height), span(width)
    for key in keys:
        box = batch[key][:, :, rows, columns]
        box.copy_(box[others])
    area = (rows.stop - rows.start) * (columns.stop - columns.start)
    return 1 - area / (height * width), others


def mix_with_next(batch: dict[str, Tensor], keys: list[str], alpha: float, appends: bool) -> None:
    """Blends each row with the next, in a share of its own. The blends may join the rows."""
    rows = len(batch[keys[0]])
    drawn = np.random.beta(alpha, alpha, rows) if alpha > 0 else np.ones(rows)
    for key in keys:
        values = batch[key]
        shares = torch.from_numpy(drawn.astype(np.float32)).to(values.device)
        shares = shares.view(rows, *[1] * (values.ndim - 1))
        mixed = values * shares + values.roll(-1, dims=0) * (1 - shares)
        batch[key] = torch.cat([values, mixed]) if appends else mixed


def widened(values: Tensor) -> Tensor:
    return values.float() if values.dtype in (torch.half, torch.bfloat16) else values


def in_float32(outputs: Any, trainer: Trainer) -> Any:
    """Undoes mixed precision for the project's own code: NumPy has no bfloat16."""
    if "mixed" not in trainer.precision:
        return outputs
    return apply_to_collection(outputs, Tensor, widened, allow_frozen=True)


def as_arrays(outputs: Any) -> Any:
    def as_array(values: Tensor) -> np.ndarray:
        readable = values.float() if values.dtype is torch.bfloat16 else values
        return readable.detach().cpu().numpy()

    return apply_to_collection(outputs, Tensor, as_array)


def joined(batches: Any) -> Any:
    """One array of the batches' rows, or a tuple or a dict of arrays if the batches are such."""
    first = batches[0]
    if hasattr(first, "keys"):
        return {key: joined([batch[key] for batch in batches]) for key in first}
    if isinstance(first, tuple) and not all(map(np.isscalar, first)):
        return tuple(map(joined, zip(*batches, strict=True)))
    return np.concatenate([np.atleast_1d(batch) for batch in batches])
