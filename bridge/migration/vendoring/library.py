"""Which of bridge's definitions can be written into a project, and all that each one needs."""

import functools
import inspect
from collections.abc import Collection

from bridge.base.introspection import is_ours
from bridge.migration.code.served import Served
from bridge.migration.vendoring.extraction import Piece, extract
from bridge.migration.vendoring.symbols import Imported, Symbol, resolve
from bridge.releases import Release
from bridge.releases.names import Provided, table_of

_FINDS_LAYERS = Symbol("bridge.contrib.layers.lookup", "FindsModules")
_LOOKAHEAD = Symbol("bridge.contrib.optimizers.lookahead", "Lookahead")


def symbol_at(served: Served, path: str) -> Symbol | Imported | None:
    """What serves a path under `catalyst` or `bridge`. None for a module, or what is left out."""
    owner, _, name = path.rpartition(".")
    if served.look_up(path) is None or served.is_module(path) or name.startswith("__"):
        return None
    if origin := served.origin(path):
        entry = table_of(served.release.generation).serve(origin, served.release)
        if not isinstance(entry, Provided):
            return None
        if not entry.module.startswith("bridge."):
            return Imported(entry.module, entry.attribute, entry.attribute)
        return resolve(entry.module, entry.attribute)
    module, value = served.look_up(owner), served.look_up(path)
    if not (inspect.ismodule(module) and module.__name__.startswith("bridge.")):
        return None
    is_defined = hasattr(module, "__file__") or is_ours(value)
    return (
        resolve(module.__name__, name)
        if is_defined and not owner.startswith("bridge.compat")
        else None
    )


def closure(symbol: Symbol, release: Release) -> dict[Symbol, Piece] | None:
    """None if any of it needs bridge's runtime."""
    pieces: dict[Symbol, Piece] = {}
    waiting = [symbol]
    while waiting:
        if (next_one := waiting.pop()) in pieces:
            continue
        if not next_one.may_be_copied:
            return None
        piece = pieces[next_one] = _piece(next_one, release)
        waiting += [target for target in piece.needs if isinstance(target, Symbol)]
    return pieces


def misses_registry(pieces: Collection[Symbol], served: Served, words: Collection[str]) -> bool:
    """A copy finds layers in `torch.nn` alone, and builds nothing from a config.

    `words` are the project's strings and the names of attributes that it reads.
    """
    if _LOOKAHEAD in pieces and not {"get_from_params", "base_optimizer_params"}.isdisjoint(words):
        return True
    if _FINDS_LAYERS not in pieces:
        return False
    provided = table_of(served.release.generation).provided_by_name(served.release)
    return any(
        entry.area == "contrib"
        and entry.module.startswith("bridge.contrib.layers")
        # Only `ResnetEncoder` takes a global pooling by name, and its copy knows them.
        and entry.module != "bridge.contrib.layers.pooling"
        for word in words
        for entry in provided.get(word, ())
    )


@functools.cache
def _piece(symbol: Symbol, release: Release) -> Piece:
    return extract(symbol, release)
