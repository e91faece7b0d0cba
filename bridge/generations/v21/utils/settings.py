"""The settings of 21.x. Their order changed from release to release, so they go by keyword."""

import inspect
from collections.abc import Container
from typing import Any

from bridge.utils import settings

_FEATURES = ("albu", "amp", "apex", "deepspeed", "fairscale", "hydra", "nifti", "xla")


class Settings(settings.Settings):
    """Can also require, or switch off, the libraries that 22.x only looks for."""

    def __init__(self, **options: Any) -> None:
        required = {feature: options.pop(f"{feature}_required", None) for feature in _FEATURES}
        super().__init__(**options)
        for feature, given in required.items():
            setattr(self, f"{feature}_required", settings.is_enabled(feature, given))

    @classmethod
    def _known(cls) -> Container[str]:
        later = inspect.signature(settings.Settings).parameters
        return {*later, *(f"{feature}_required" for feature in _FEATURES)}
