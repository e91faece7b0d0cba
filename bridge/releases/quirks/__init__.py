"""The quirk tables, one for each generation. They do not import torch.

Each has a frozen dataclass `Quirks`, whose defaults are those of the generation's oldest release,
and `CHANGES`, which lists every release from that one on with the fields that changed in it.
`REFERENCE` is the release that stands for the generation where nothing names one.
"""

import dataclasses
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def numerical(default: _Value) -> _Value:
    """Declare a quirk that can change the weights that a run ends on."""
    return dataclasses.field(default=default, metadata={"numerical": True})


def numerical_values(quirks: Any) -> dict[str, Any]:
    fields = dataclasses.fields(quirks)
    return {
        field.name: getattr(quirks, field.name)
        for field in fields
        if field.metadata.get("numerical")
    }
