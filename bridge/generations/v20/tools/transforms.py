"""Augmenting whole batches on the device, as with Kornia."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from bridge.base.extras import require
from bridge.base.lookup import pick
from bridge.descriptions.batches import BatchTransform
from bridge.errors import UsageError
from bridge.generations.v20.callback import Callback, CallbackOrder
from bridge.generations.v20.registry import TRANSFORMS
from bridge.generations.v20.state import StageFields


class BatchTransformCallback(Callback):
    """Passes an input, or a pair of inputs as one tuple, through modules in every loader."""

    def __init__(
        self,
        transform: Sequence[nn.Module | Mapping[str, Any]],
        input_key: str | int = "image",
        additional_input_key: str | None = None,
        output_key: str | int | None = None,
        additional_output_key: str | None = None,
    ) -> None:
        super().__init__(CallbackOrder.internal)
        self.input_key, self.additional_input = input_key, additional_input_key
        self.output_key = output_key or input_key
        self.additional_output = additional_output_key or additional_input_key
        self.transform = nn.Sequential(*map(_module, transform))

    def describe(self) -> BatchTransform:
        inputs = self.input_key, self.additional_input
        outputs = self.output_key, self.additional_output
        return BatchTransform(
            function=self.transform,
            input_keys=tuple(key for key in inputs if key is not None),
            output_keys=tuple(key for key in outputs if key is not None),
            takes_tuple=self.additional_input is not None,
        )

    def on_batch_start(self, runner: StageFields) -> None:
        batch = runner.input
        given = batch[self.input_key]
        if self.additional_input is not None:
            given = given, pick(batch, self.additional_input, "input")
        if self.additional_output is None:
            batch[self.output_key] = self.transform(given)
        else:
            batch[self.output_key], batch[self.additional_output] = self.transform(given)


def _module(item: Any) -> nn.Module:
    if isinstance(item, Mapping):
        name = str(item.get("transform"))
        if name.startswith("kornia.") and name not in TRANSFORMS:
            TRANSFORMS.add_from_module(require("kornia.augmentation", name), prefix=["kornia."])
        item = TRANSFORMS.get_from_params(**item)
    if not isinstance(item, nn.Module):
        raise UsageError(f"a batch transform must be a torch module, not {item!r}")
    return item
