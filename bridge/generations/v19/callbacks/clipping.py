"""`grad_clip_params`, as 19.x and 20.x take them."""

from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError
from bridge.notices import notify

_BY_LIMIT = {"max_norm": "clip_grad_norm_", "clip_value": "clip_grad_value_"}


def with_clip_function(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """Without `func`, the limit's name tells it. `func: null` switches a shared clip off."""
    if not params or "func" in params:
        return dict(params or {})
    functions = [name for limit, name in _BY_LIMIT.items() if limit in params]
    if len(functions) != 1:
        fix = "add `func: clip_grad_norm_` or `func: clip_grad_value_`"
        raise UsageError("`grad_clip_params` names no `func`", fix=fix)
    notify(f"`grad_clip_params` names no `func`, so {functions[0]} clips; Catalyst did not clip")
    return {"func": functions[0], **params}
