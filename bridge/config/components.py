"""What the staged configs of 19.x to 21.x have in common in describing components."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from bridge.base.lookup import pick
from bridge.config.calling import ComponentError
from bridge.config.parameters import process_model_params
from bridge.errors import suggest


def members_of(params: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the entries of a `_key_value` section; None for a section that is one component."""
    if not params.get("_key_value"):
        return None
    return {
        key: value for key, value in params.items() if key != "_key_value" and value is not None
    }


def is_folder_set(folder: Any) -> bool:
    return folder is not None and str(folder).lower() != "none"


def take_parameter_groups(model: Any, params: dict[str, Any], batch_size: int) -> list[Any]:
    """Return an optimizer's groups. Remove the keys that shape them from `params`; scale `lr`."""
    factor = 1.0
    if scaling := params.pop("lr_linear_scaling", None):
        factor = batch_size / scaling.get("base_batch_size", 256)
        params["lr"] = pick(scaling, "lr", "`lr_linear_scaling` key") * factor
    rules = params.pop("layerwise_params", None), params.pop("no_bias_weight_decay", True)
    trained = _trained_models(model, params.pop("_model", None))
    return [group for member in trained for group in process_model_params(member, *rules, factor)]


def _trained_models(model: Any, keys: Any) -> list[nn.Module]:
    if keys is None:
        if isinstance(model, dict):
            fix = f"set `_model`: {suggest('', model)}"
            raise ComponentError("an optimizer does not say which model it trains", fix=fix)
        return [model]
    return [pick(model, name, "model") for name in ([keys] if isinstance(keys, str) else keys)]
