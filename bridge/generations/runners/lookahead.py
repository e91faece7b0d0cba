"""`Lookahead` as a config of 21.x or 22.x builds it."""

from typing import Any

from torch.optim.optimizer import ParamsT

from bridge.contrib.optimizers import lookahead
from bridge.errors import UsageError


class Lookahead(lookahead.Lookahead):
    """A generation's subclass names the registry."""

    @classmethod
    def _registry(cls) -> Any:
        raise NotImplementedError

    @classmethod
    def get_from_params(
        cls, params: ParamsT | None = None, base_optimizer_params: Any = None, **kwargs: Any
    ) -> "Lookahead":
        """Build it from a config: around `optimizer`, or what `base_optimizer_params` describes."""
        if "optimizer" in kwargs:
            return cls(**kwargs)
        if params is None or not base_optimizer_params:
            raise UsageError(
                "Lookahead has no optimizer to wrap",
                fix="add `optimizer: {_target_: torch.optim.Adam, params: ...}` or the like",
            )
        inner = cls._registry().get_from_params(params=params, **base_optimizer_params)
        return cls(inner, **kwargs)
