"""What a project uses, by its files. What they may be hiding counts as used."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bridge.compat.detection.clues import having
from bridge.compat.detection.code import RUNNER_METHODS, Reader, releases_installed_in
from bridge.config.config import Config

CONFIG, STAGES = "<config>", "<stages>"
"""Words for a project that has a config, and for one whose runner may train several times."""

_UNDECAYED_OPTIMIZERS = {"SGD", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax"}
_DECAYING = re.compile(r"adamw|sgdw|\blamb\b|\blion\b|(create|build|make)_optim", re.IGNORECASE)
_BY_TEXT = {"import_module", "__import__", "instantiate", "locate", "get_from_params"}
_SCOPES = (ast.For, ast.While, ast.FunctionDef, ast.Lambda, ast.ListComp, ast.DictComp)


@dataclass
class Usage:
    words: set[str] = field(default_factory=set)
    """Its identifiers, keys and texts, and `Runner.method` for each method of its runners."""

    names: set[str] = field(default_factory=set)
    """Those of Catalyst's classes and functions, without their modules."""

    classes: list[tuple[str, set[str], set[str]]] = field(default_factory=list)
    """The name, bases and methods of each of its own. Catalyst's bases start with a dot."""

    trainings: int = 0
    may_use_anything: bool = False
    names_its_release: bool = False

    def update(self, other: "Usage") -> None:
        self.words |= other.words
        self.names |= other.names
        self.classes += other.classes
        self.trainings += other.trainings
        self.may_use_anything |= other.may_use_anything
        self.names_its_release |= other.names_its_release

    @property
    def has_runner(self) -> bool:
        return CONFIG in self.words or any(re.search("Runner|Experiment", it) for it in self.names)

    def mentions(self, pattern: str) -> bool:
        search = re.compile(pattern, re.IGNORECASE).search
        return self.may_use_anything or any(map(search, self.words))

    def overrides(self) -> set[tuple[str, str]]:
        """Each of Catalyst's classes that it derives from, with a method that it defines."""
        bases = {name: set(above) for name, above, _ in self.classes}
        for _ in range(3):  # through its own classes
            for above in bases.values():
                above.update(*(bases.get(it, ()) for it in list(above)))
        return {
            (base[1:], method)
            for name, above, methods in self.classes
            for base in above | bases[name]
            for method in (methods if base[0] == "." else ())
        }


ANYTHING = Usage({CONFIG}, may_use_anything=True)


def usage_of(
    modules: Mapping[Path, ast.Module], config: Config | None = None, flags: Sequence[str] = ()
) -> Usage:
    usage = Usage(set(flags))
    for path, tree in modules.items():
        usage.update(_in_module(path, tree))
    if config is not None:
        usage.update(_in_config(config, flags))
    usage.words |= {f"Runner.{it}" for base, it in usage.overrides() if base.endswith("Runner")}
    if any(re.search("Config(Runner|Experiment)|Hydra", it) for it in usage.names):
        usage.words.add(CONFIG)
        usage.may_use_anything |= config is None
    owns_stages = "stages" in {it for _, it in usage.overrides()}
    if usage.trainings > 1 or owns_stages or "run_experiment" in usage.words:
        usage.words.add(STAGES)
    if not usage.words & _UNDECAYED_OPTIMIZERS or any(map(_DECAYING.search, usage.words)):
        usage.words.add("weight_decay")
    return usage


def _in_config(config: Config, flags: Iterable[str]) -> Usage:
    items = (item for _, mapping in config.mappings() for item in mapping.items())
    words = {it for item in items for it in item if isinstance(it, str)}
    values = {*words, *(part for it in flags for part in re.split("[=:]", it))}
    last_parts = {it.rpartition(".")[2] for it in values}
    stages = config.data.get("stages")
    keys = map(str, stages) if isinstance(stages, Mapping) else ()
    named = [it for it in keys if not it.endswith("_params")]
    names = {it for it in last_parts if it[:1].isupper()}
    return Usage({CONFIG, *words, *last_parts}, names, trainings=len(named))


@functools.lru_cache(maxsize=1024)
def _in_module(path: Path, tree: ast.Module) -> Usage:
    reader, usage = Reader(path, tree), Usage(trainings=sum(_trainings_in(tree)))
    usage.names_its_release = any(releases_installed_in(tree))
    for node in ast.walk(tree):
        usage.words.update(_words_of(node))
        if isinstance(node, ast.Name | ast.Attribute) and (name := _catalysts(reader, node)):
            usage.names.add(name)
        elif isinstance(node, ast.ClassDef):
            found = ((_catalysts(reader, it), _last_name(it)) for it in node.bases)
            bases = {f".{theirs}" if theirs else own or "?" for theirs, own in found}
            methods = {it.name for it in node.body if isinstance(it, ast.FunctionDef)}
            usage.classes.append((node.name, bases, methods))
        elif isinstance(node, ast.Call):
            usage.may_use_anything |= _hides_its_settings(reader, node)
        elif isinstance(node, ast.ImportFrom):
            usage.may_use_anything |= ".catalyst" in (node.module or "")  # a library's callbacks
    return usage


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _words_of(node: ast.AST) -> Iterator[str]:
    for attribute in ("id", "attr", "arg", "name", "value"):
        word = getattr(node, attribute, None)
        if isinstance(word, str) and word.isidentifier():
            yield word


def _catalysts(reader: Reader, node: ast.AST) -> str | None:
    known, releases = having(reader.resolve(node) or "")
    return known.rpartition(".")[2] if releases else None


def _hides_its_settings(reader: Reader, call: ast.Call) -> bool:
    """It takes arguments from a dict, or finds a class by a text."""
    name = _last_name(call.func)
    if name == "getattr" and call.args:
        return bool(reader.resolve(call.args[0])) or _last_name(call.args[0]) == "optim"
    if name in _BY_TEXT or (name == "eval" and isinstance(call.func, ast.Name)):
        return True
    counts = reader.resolve(call.func) or name in (*RUNNER_METHODS, *_UNDECAYED_OPTIMIZERS)
    return bool(counts) and any(it.arg is None for it in call.keywords)


def _trainings_in(scope: ast.AST) -> Iterator[int]:
    """How often a runner may train: 2 in a loop or a function that does not also make it."""
    calls, waiting = [], list(ast.iter_child_nodes(scope))
    while waiting:
        if isinstance(node := waiting.pop(), _SCOPES):
            yield from _trainings_in(node)
        else:
            calls += [node] if isinstance(node, ast.Call) else []
            waiting += ast.iter_child_nodes(node)
    is_once = isinstance(scope, ast.Module) or any("Runner" in _last_name(it.func) for it in calls)
    for call in calls:
        if _last_name(call.func) == "train" and len(call.args) + len(call.keywords) > 1:
            yield 1 if is_once else 2
