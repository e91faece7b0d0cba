"""Format 1, read as format 2.

It had no manifest and no fingerprints, and named the state of built-in parts by their attributes.
"""

import ast
import re
from typing import Any

from bridge.base.state import state_keys
from bridge.runtime.continuing import entries, settings
from bridge.runtime.continuing.decoding import Decoder
from bridge.runtime.continuing.header import Header
from bridge.runtime.continuing.manifest import Manifest
from bridge.runtime.continuing.snapshot import Node

_ARGUMENTS = "the script's arguments"


def manifest_of(stored: dict[str, Any]) -> Manifest:
    manifest = Manifest()
    given = {name: value for name, value in stored["settings"].items() if name != _ARGUMENTS}
    manifest.settings = settings.to_store(given, manifest.salt)
    return manifest


def header_of(stored: dict[str, Any], number: int, salt: str) -> Header:
    words = ast.literal_eval(stored["settings"].get(_ARGUMENTS, "[]"))
    planned = stored["stage_settings"].get("num_epochs", "")
    num_epochs = int(planned) if planned.isdigit() else stored["epoch"]
    limits = [
        name for name in stored["settings"] if re.search("trainer.max_(time|epochs|steps)", name)
    ]
    return Header(
        number=number,
        title=stored["stages"][number - 1],
        logdir=stored["logdir"],
        command=settings.digest_of_arguments(words, stored["logdir"], salt),
        fingerprint=None,
        num_epochs=num_epochs,
        epoch=stored["epoch"],
        serial=number,
        is_finished=stored["is_finished"],
        is_stopped=stored["is_finished"] and stored["epoch"] < num_epochs and not limits,
    )


def settings_that_must_fit(stored: dict[str, Any]) -> dict[str, str]:
    """The stored settings, under the names that a fingerprint gives them."""
    return stored["layout"] | {
        name: value
        for name, value in stored["stage_settings"].items()
        if name.startswith("optimizer/")
    }


class Format1Decoder(Decoder):
    def find(self, path: str) -> Node | None:
        """Walk the path, since an object with several holders may now have another main path."""
        node, name = self._snapshot.top, ""
        for part in path.split("/"):
            name += part  # a key may hold slashes
            child = node.children.get(_key(node.value, name) if node.has_attributes else name)
            node, name = (node, f"{name}/") if child is None else (child, "")
        return None if name else node

    def key_of(self, holder: Any, stored: Any) -> str:
        return _key(holder, stored)


def _key(holder: Any, attribute: str) -> str:
    """Format 2's state keys are format 1's attribute names without the leading underscore."""
    key = re.sub(r"^_[A-Z]\w*?__|^_", "", attribute)
    is_private = state_keys(type(holder)).get(key, key) != key
    return entries.state_entry(holder, key) if is_private and key != attribute else attribute
