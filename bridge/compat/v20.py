"""Catalyst 20.x without the import hook: `from bridge.compat.v20 import dl`."""

from typing import TYPE_CHECKING, Any

from bridge.compat.hook import serve_in_place

serve_in_place(__name__, generation=20)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
