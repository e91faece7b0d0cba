"""What a project uses, judging by its files. Whatever they may hide counts as used."""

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
"""Markers in `Usage.words`: the project has a config; its runner may train several times."""

_UNDECAYED_OPTIMIZERS = {"SGD", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax"}
_DECAYING = re.compile(r"adamw|sgdw|\blamb\b|\blion\b|(create|build|make)_optim", re.IGNORECASE)
_LOOKUPS_BY_STRING = {"import_module", "__import__", "instantiate", "locate", "get_from_params"}
_SCOPES = (ast.For, ast.While, ast.FunctionDef, ast.Lambda, ast.ListComp, ast.DictComp)


@dataclass
class Usage:
    words: set[str] = field(default_factory=set)
    """Identifiers, keys and strings, and `Runner.method` for each method of its runners."""

    names: set[str] = field(default_factory=set)
    """The Catalyst classes and functions that it uses, without their modules."""

    classes: list[tuple[str, set[str], set[str]]] = field(default_factory=list)
    """The name, bases and methods of each of its classes. Catalyst's bases start with a dot."""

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
        return CONFIG in self.words or any(
            re.search("Runner|Experiment", name) for name in self.names
        )

    def mentions(self, pattern: str) -> bool:
        search = re.compile(pattern, re.IGNORECASE).search
        return self.may_use_anything or any(map(search, self.words))

    def overrides(self) -> set[tuple[str, str]]:
        """Return a pair of Catalyst base class and method name for each method that it defines."""
        bases = {name: set(above) for name, above, _ in self.classes}
        for _ in range(3):  # follow inheritance through the project's own classes
            for above in bases.values():
                above.update(*(bases.get(base, ()) for base in list(above)))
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
    usage.words |= {
        f"Runner.{method}" for base, method in usage.overrides() if base.endswith("Runner")
    }
    if any(re.search("Config(Runner|Experiment)|Hydra", name) for name in usage.names):
        usage.words.add(CONFIG)
        usage.may_use_anything |= config is None
    owns_stages = "stages" in {method for _, method in usage.overrides()}
    if usage.trainings > 1 or owns_stages or "run_experiment" in usage.words:
        usage.words.add(STAGES)
    if not usage.words & _UNDECAYED_OPTIMIZERS or any(map(_DECAYING.search, usage.words)):
        usage.words.add("weight_decay")
    return usage


def _in_config(config: Config, flags: Iterable[str]) -> Usage:
    items = (item for _, mapping in config.mappings() for item in mapping.items())
    words = {word for item in items for word in item if isinstance(word, str)}
    values = {*words, *(part for flag in flags for part in re.split("[=:]", flag))}
    last_parts = {value.rpartition(".")[2] for value in values}
    stages = config.data.get("stages")
    keys = map(str, stages) if isinstance(stages, Mapping) else ()
    named = [key for key in keys if not key.endswith("_params")]
    names = {name for name in last_parts if name[:1].isupper()}
    return Usage({CONFIG, *words, *last_parts}, names, trainings=len(named))


@functools.lru_cache(maxsize=1024)
def _in_module(path: Path, tree: ast.Module) -> Usage:
    reader, usage = Reader(path, tree), Usage(trainings=sum(_trainings_in(tree)))
    usage.names_its_release = any(releases_installed_in(tree))
    for node in ast.walk(tree):
        usage.words.update(_words_of(node))
        if isinstance(node, ast.Name | ast.Attribute) and (name := _catalyst_name(reader, node)):
            usage.names.add(name)
        elif isinstance(node, ast.ClassDef):
            found = ((_catalyst_name(reader, base), _last_name(base)) for base in node.bases)
            bases = {f".{theirs}" if theirs else own or "?" for theirs, own in found}
            methods = {member.name for member in node.body if isinstance(member, ast.FunctionDef)}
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


def _catalyst_name(reader: Reader, node: ast.AST) -> str | None:
    known, releases = having(reader.resolve(node) or "")
    return known.rpartition(".")[2] if releases else None


def _hides_its_settings(reader: Reader, call: ast.Call) -> bool:
    """Whether a call takes its arguments from a dict, or looks a class up by a string."""
    name = _last_name(call.func)
    if name == "getattr" and call.args:
        return bool(reader.resolve(call.args[0])) or _last_name(call.args[0]) == "optim"
    if name in _LOOKUPS_BY_STRING or (name == "eval" and isinstance(call.func, ast.Name)):
        return True
    counts = reader.resolve(call.func) or name in (*RUNNER_METHODS, *_UNDECAYED_OPTIMIZERS)
    return bool(counts) and any(keyword.arg is None for keyword in call.keywords)


def _trainings_in(scope: ast.AST) -> Iterator[int]:
    """Yield a count per `train` call: 2 in a loop or function that does not create the runner."""
    calls, waiting = [], list(ast.iter_child_nodes(scope))
    while waiting:
        if isinstance(node := waiting.pop(), _SCOPES):
            yield from _trainings_in(node)
        else:
            calls += [node] if isinstance(node, ast.Call) else []
            waiting += ast.iter_child_nodes(node)
    is_once = isinstance(scope, ast.Module) or any(
        "Runner" in _last_name(call.func) for call in calls
    )
    for call in calls:
        if _last_name(call.func) == "train" and len(call.args) + len(call.keywords) > 1:
            yield 1 if is_once else 2
