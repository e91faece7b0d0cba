"""The base of layers that take other layers by name."""

from typing import Any

from torch import nn

from bridge.contrib.checks import check_choice


class FindsModules(nn.Module):
    """Looks layers up in `torch.nn`. A generation's subclass uses its registry instead."""

    @classmethod
    def _module_named(cls, name: str) -> Any:
        check_choice("module", name, nn.modules.__all__)
        return getattr(nn, name)

    @classmethod
    def _factory(cls, module: Any) -> Any:
        return cls._module_named(module) if isinstance(module, str) else module
