"""Whether the epoch at hand has a validation score to decide by."""

from typing import Any

from bridge.generations.v20.callback import get_original_callback


class SkipsValidation:
    """Mixin of a callback that can leave the validation loader out of an epoch."""

    def _skips_validation(self, runner: Any) -> bool:
        raise NotImplementedError


def skips_validation(runner: Any) -> bool:
    """Whether another loader stands in for the validation loader in this epoch."""
    callbacks = map(get_original_callback, getattr(runner, "callbacks", {}).values())
    return any(isinstance(it, SkipsValidation) and it._skips_validation(runner) for it in callbacks)
