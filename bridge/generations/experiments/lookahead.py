"""`Lookahead` as a config of 19.x or 20.x builds it."""

from collections.abc import Mapping
from typing import Any

from torch.optim.optimizer import ParamsT

from bridge.contrib.optimizers import lookahead
from bridge.errors import UsageError


class Lookahead(lookahead.Lookahead):
    """A generation's subclass names the registry."""

    @classmethod
    def _optimizers(cls) -> Any:
        raise NotImplementedError

    @classmethod
    def get_from_params(
        cls, params: ParamsT, base_optimizer_params: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> "Lookahead":
        """Build it from a config, around the optimizer that `base_optimizer_params` describes."""
        if not (base_optimizer_params or {}).get("optimizer"):
            raise UsageError(
                "Lookahead has no optimizer to wrap",
                fix="add `base_optimizer_params: {optimizer: Adam, lr: 0.001}` or the like",
            )
        inner = cls._optimizers().get_from_params(params=params, **base_optimizer_params or {})
        return cls(inner, **kwargs)
