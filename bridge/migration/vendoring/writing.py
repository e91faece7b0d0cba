"""Copied definitions as the modules of a package: their names, their places and their order."""

import builtins
import itertools
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from bridge.migration.code.tidying import CREDIT
from bridge.migration.vendoring.extraction import PLACEHOLDER, Piece, Target
from bridge.migration.vendoring.symbols import Imported, Symbol

# A definition goes into the last module that it, or anything that it needs, belongs in. So each
# module imports only from those before it.
_MODULES = {
    "helpers": ("General helpers.", ""),
    "checkpoints": (
        "Reading and writing checkpoints.",
        r"callbacks\.|allowlist|_checkpoint|_copies",
    ),
    "metrics": ("Metric functions and meters.", r"\.metrics\."),
    "datasets": ("Datasets, readers and transforms.", r"\.data\.|\.readers\.|common\.mnist"),
    "samplers": ("Samplers.", r"\.(samplers|balanced|batches|triplets|shares)\."),
    "layers": ("Layers and small networks.", r"contrib\.(layers|models)\.|\.vision\."),
    "losses": ("Losses.", r"\.losses\.|\.criterion\."),
    "optimizers": ("Optimizers and schedulers.", r"contrib\.(optimizers|schedulers)\."),
}


class Package:
    """`wanted` has the name that the project knows a definition by, `taken` its own modules."""

    def __init__(
        self,
        name: str,
        pieces: Mapping[Symbol, Piece],
        wanted: Mapping[Symbol, str],
        taken: Collection[str],
    ) -> None:
        self._name = name
        self._pieces = dict(
            sorted(pieces.items(), key=lambda item: (item[0].module, item[1].line, item[0]))
        )
        self._needs = {symbol: piece.needs for symbol, piece in self._pieces.items()}
        self._names = self._choose_names(wanted)
        self._stems = {
            kind: next(stem for n in itertools.count() if (stem := "more_" * n + kind) not in taken)
            for kind in _MODULES
        }
        self._kinds = self._choose_kinds()

    def path_of(self, symbol: Symbol) -> str:
        return f"{self._name}.{self._stems[self._kinds[symbol]]}.{self._names[symbol]}"

    def modules(self) -> dict[str, str]:
        """The text of each module, by its name in the package."""
        members: dict[str, dict[Symbol, None]] = defaultdict(dict)

        def add(symbol: Symbol) -> None:
            for needed in self._in_order(self._pieces[symbol].needs_at_once - {symbol}):
                add(needed)
            members[self._kinds[symbol]][symbol] = None

        for symbol in self._pieces:
            add(symbol)
        return {self._stems[kind]: self._text(kind, members[kind]) for kind in sorted(members)}

    def _in_order(self, targets: Collection[Target]) -> list[Symbol]:
        return [symbol for symbol in self._pieces if symbol in targets]

    def _choose_kinds(self) -> dict[Symbol, str]:
        patterns = [pattern for _, pattern in _MODULES.values()]
        ranks = {
            symbol: max(n for n, pattern in enumerate(patterns) if re.search(pattern, symbol.path))
            for symbol in self._pieces
        }
        while raised := {
            symbol: rank
            for symbol, needs in self._needs.items()
            if (rank := max(ranks.get(needed, 0) for needed in needs)) > ranks[symbol]  # type: ignore[arg-type]
        }:
            ranks |= raised
        return {symbol: list(_MODULES)[rank] for symbol, rank in ranks.items()}

    def _choose_names(self, wanted: Mapping[Symbol, str]) -> dict[Target, str]:
        """No two share a name, and no local variable hides one."""
        hidden: dict[Target, set[str]] = defaultdict(set)
        for symbol, piece in self._pieces.items():
            for target in self._needs[symbol] - {symbol}:
                hidden[target] |= piece.local_names
        imports = sorted(target for target in hidden if isinstance(target, Imported))
        names: dict[Target, str] = {found: found.name for found in imports if not found.member}
        taken = {*dir(builtins), *names.values()}
        others: list[Target] = [
            *sorted(wanted),
            *(found for found in imports if found.member),
            *self._pieces,
        ]
        preferred: dict[Target, str] = dict(wanted.items())
        for target in others:
            if target not in names:
                candidates = _candidates(target, preferred.get(target))
                names[target] = next(
                    n for n in candidates if n not in taken and n not in hidden[target]
                )
                taken.add(names[target])
        return names

    def _text(self, kind: str, symbols: Collection[Symbol]) -> str:
        needs = {target for symbol in symbols for target in self._needs[symbol]}
        head = f'{CREDIT}\n"""{_MODULES[kind][0]}"""'
        top = "\n\n".join([head, *self._imports(needs - set(symbols))])
        return "\n\n".join([f"{top}\n", *map(self._code, symbols)])

    def _code(self, symbol: Symbol) -> str:
        piece = self._pieces[symbol]
        return PLACEHOLDER.sub(lambda found: self._names[piece.targets[int(found[1])]], piece.code)

    def _imports(self, targets: Collection[Target]) -> Iterator[str]:
        """In three blocks: Python's, the libraries', the package's."""
        blocks: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        for target in targets:
            name = self._names[target]
            if isinstance(target, Symbol):
                blocks[2][f"from {self.path_of(target).rpartition('.')[0]} import "].append(name)
                continue
            top = target.module.partition(".")[0]
            block = blocks[top not in sys.stdlib_module_names]
            if not target.member:
                block[f"import {target.module}" + f" as {name}" * (name != top)] = []
            else:
                entry = name if name == target.member else f"{target.member} as {name}"
                block[f"from {target.module} import "].append(entry)
        for block in filter(None, blocks):
            starts = sorted(block, key=lambda start: (start.startswith("from"), start))
            yield "\n".join(start + ", ".join(sorted(block[start])) for start in starts)


def _candidates(target: Target, wanted: str | None) -> Iterator[str]:
    own = target.name.replace("notify", "warn")
    bare, home = own.lstrip("_"), target.module.rpartition(".")[2]
    yield from [wanted, own] if wanted else [own]
    if isinstance(target, Imported) and bare[0].isupper():
        yield f"{target.module.partition('.')[0].title()}{bare}"
    elif bare[0].isupper() and not bare.isupper():
        yield f"Base{bare}"
    else:
        yield f"{home.upper() if bare.isupper() else home}_{bare}"
    yield from ("_" * count + bare for count in itertools.count(1))
