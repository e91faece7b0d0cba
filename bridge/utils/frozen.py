"""A base class that catches misspelt attributes."""

from typing import Any


class FrozenClass:
    """After `_freeze()`, attributes can be changed but not added."""

    __frozen = False

    def __setattr__(self, key: str, value: Any) -> None:
        if self.__frozen and key not in self.__dict__ and not hasattr(self, key):
            raise TypeError(f"{self!r} is a frozen class: it has no attribute `{key}` to set")
        super().__setattr__(key, value)

    def _freeze(self) -> None:
        self.__frozen = True

    def _unfreeze(self) -> None:
        self.__frozen = False
