"""Parses YAML as Catalyst did, within the limits, and with errors that name the line."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from bridge.config import limits
from bridge.config.lines import Lines, warn_of_repeated_key
from bridge.config.templates import RENDER_IT, template_in
from bridge.config.text import UNDECODABLE, fence_in, not_utf8
from bridge.errors import ConfigError, raise_together

_TAG = "tag:yaml.org,2002:"
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_COMMENT = re.compile(r"(^|\s)#.*")
_INDENTED_BY_TAB = re.compile(r" *\t")
_HIDDEN_STRUCTURE = re.compile(r"(-|\S+:)\N{NO-BREAK SPACE}")


class _Extent(NamedTuple):
    """The size of a node with its aliases expanded."""

    depth: int
    values: int
    characters: int


class _BoundedComposer(yaml.SafeLoader):
    """Measures each node as it is read, so a file is refused before anything is expanded."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text)
        self.name = name
        self._extents: dict[yaml.Node, _Extent] = {}
        self._level = self._repeated_values = self._repeated_characters = 0

    def place(self, marked: Any) -> str:
        return f"{self.name}:{marked.start_mark.line + 1}"

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if self._level >= limits.DEPTH and isinstance(event, yaml.CollectionStartEvent):
            raise limits.too_deep(self.place(event))
        self._level += 1
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, yaml.AliasEvent):
            self._count_repetition(node, event)
        else:
            self._extents[node] = self._measure(node)
        return node

    def _count_repetition(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._extents:
            problem = f"the alias `*{alias.anchor}` stands inside its own anchor, and has no end"
            raise ConfigError(problem, where=self.place(alias), fix="write the value out")
        self._repeated_values += self._extents[node].values
        self._repeated_characters += self._extents[node].characters
        for count, limit, what in (
            (self._repeated_values, limits.REPEATED_VALUES, "values"),
            (self._repeated_characters, limits.REPEATED_CHARACTERS, "characters"),
        ):
            if count > limit:
                problem = f"aliases expand to more than {limit:,} {what}, the limit for a config"
                raise ConfigError(problem, where=self.place(alias), fix="use fewer nested aliases")

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            if len(node.value) > limits.NUMBER_DIGITS and node.tag == f"{_TAG}int":
                raise limits.too_long_a_number(self.place(node))
            return _Extent(0, 1, len(node.value))
        depth, values, characters = 1, 1, 0
        for child, levels in _children(node):
            extent = self._extents[child]
            depth = max(depth, extent.depth + levels)
            values, characters = values + extent.values, characters + extent.characters
        if depth > limits.DEPTH:
            raise limits.too_deep(self.place(node))
        return _Extent(depth, values, characters)


def _children(node: yaml.Node) -> Iterator[tuple[yaml.Node, int]]:
    """Yield each child with the depth that its parent adds. Merge keys add none."""
    if isinstance(node, yaml.SequenceNode):
        yield from ((item, 1) for item in node.value)
        return
    for key, value in node.value:
        yield key, 1
        yield value, -isinstance(value, yaml.SequenceNode) if key.tag == f"{_TAG}merge" else 1


class _Loader(_BoundedComposer):
    """Safe YAML with ordered mappings and tuples, in which `1e-3` is a number."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name)
        self.mistakes: list[ConfigError] = []
        self._checked: set[yaml.Node] = set()

    def only_document(self) -> yaml.Node | None:
        """Return the only document that is not empty; stray `---` markers open empty ones."""
        found = None
        while self.check_node():
            node = self.get_node()
            if node is None or (node.tag, node.value) == (f"{_TAG}null", ""):
                continue
            if found is not None:
                problem = "a second YAML document begins here"
                fix = "delete the `---` above, or make it a file of its own, which is merged"
                raise ConfigError(problem, where=self.place(node), fix=fix)
            found = node
        return found

    def construct_ordered(self, node: yaml.MappingNode) -> OrderedDict[Any, Any]:
        return OrderedDict(self.construct_mapping(node, deep=True))

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self._checked:  # flattening adds keys that are meant to be overridden
            self._checked.add(node)
            self._warn_of_repeated_keys(node)
            super().flatten_mapping(node)

    def _warn_of_repeated_keys(self, node: yaml.MappingNode) -> None:
        seen: set[tuple[str, str]] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge":
                if (key.tag, key.value) in seen:
                    warn_of_repeated_key(self.place(key), key.value)
                seen.add((key.tag, key.value))

    def construct_tuple(self, node: yaml.SequenceNode) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))

    def refuse_tag(self, node: yaml.Node) -> None:
        problem = f"the tag `{node.tag.replace(_TAG, '!!')}` is not read"
        fix = "write a plain value; of Python's tags only !!python/tuple is allowed"
        self.mistakes.append(ConfigError(problem, where=self.place(node), fix=fix))

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep=True)
        except ConfigError:
            raise
        except (ValueError, LookupError, AttributeError, OverflowError, TypeError) as error:
            fix = "put it in quotes, without a tag, if it is text"
            raise ConfigError(
                f"not a valid value: {error}", where=self.place(node), fix=fix
            ) from None
        if isinstance(value, str) and UNDECODABLE in value:
            raise not_utf8(self.place(node))
        if getattr(node, "style", "") is None and _HIDDEN_STRUCTURE.match(node.value):
            problem = f"a no-break space makes `{node.value}` one piece of text"
            fix = "replace it with a plain space, or put the text in quotes"
            raise ConfigError(problem, where=self.place(node), fix=fix)
        return value


_Loader.add_constructor(f"{_TAG}map", _Loader.construct_ordered)
_Loader.add_constructor(f"{_TAG}python/tuple", _Loader.construct_tuple)
_Loader.add_constructor(None, _Loader.refuse_tag)
_Loader.add_implicit_resolver(
    f"{_TAG}float",
    re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


def parse_yaml(text: str, name: str) -> tuple[Any, Lines]:
    try:
        loader = _Loader(text, name)
    except yaml.reader.ReaderError as error:
        line = len(_LINE_BREAK.split(text[: error.position]))
        if error.character == 0:  # UTF-16 that has no byte-order mark and was not recognised
            raise not_utf8(f"{name}:{line}") from None
        problem = f"YAML does not allow the character U+{error.character:04X}"
        raise ConfigError(problem, where=f"{name}:{line}", fix="delete it") from None
    data, node, mistakes = None, None, loader.mistakes
    try:
        if (node := loader.only_document()) is not None:
            data = loader.construct_document(node)
    except ConfigError as error:
        mistakes.append(error)
    except yaml.MarkedYAMLError as error:
        mistakes += _explain(error, _LINE_BREAK.split(text), name)
    except RecursionError:
        mistakes.append(limits.too_deep(f"{name}:{loader.line + 1}"))
    except (ValueError, OverflowError) as error:  # such as from the escape "\UFFFFFFFF"
        where, fix = f"{name}:{loader.line + 1}", "put text with backslashes in single quotes"
        mistakes.append(ConfigError(f"not valid YAML: {error}", where=where, fix=fix))
    raise_together(mistakes)
    return data, _lines_of(node, {})


def _lines_of(node: Any, known: dict[yaml.Node, Lines]) -> Lines:
    if not isinstance(node, yaml.CollectionNode):
        return {}
    if node not in known:
        if isinstance(node, yaml.MappingNode):
            entries = [entry for entry in node.value if isinstance(entry[0], yaml.ScalarNode)]
            places = [(key.value, key, value) for key, value in entries]
        else:
            places = [(str(index), item, item) for index, item in enumerate(node.value)]
        known[node] = {
            key: (marker.start_mark.line + 1, _lines_of(value, known))
            for key, marker, value in places
        }
    return known[node]


def _explain(error: yaml.MarkedYAMLError, lines: list[str], name: str) -> list[ConfigError]:
    """Explain a syntax error. For a tab or a template, report all later ones too."""
    mark = error.problem_mark or error.context_mark
    first = min(mark.line if mark else 0, len(lines) - 1)
    code = {n + 1: _COMMENT.sub("", line) for n, line in enumerate(lines) if n >= first}
    if "'\\t'" in (error.problem or ""):
        tabbed = {first + 1, *(n for n, line in code.items() if _INDENTED_BY_TAB.match(line))}
        problem, fix = "not valid YAML: this line has a tab", "replace the tab with spaces"
        return [ConfigError(problem, where=f"{name}:{n}", fix=fix) for n in sorted(tabbed)]
    if template_in(code[first + 1]):
        return [
            ConfigError(
                f"`{found}` is a template that was not rendered", where=f"{name}:{n}", fix=RENDER_IT
            )
            for n, line in code.items()
            if (found := template_in(line))
        ]
    cause = " ".join(filter(None, [error.context, error.problem]))
    fix = fence_in(lines[first]) or _advice(error, "".join(lines[max(first - 1, 0) : first + 1]))
    return [ConfigError(f"not valid YAML: {cause}", where=f"{name}:{first + 1}", fix=fix)]


def _advice(error: yaml.MarkedYAMLError, near: str) -> str:
    if "\N{NO-BREAK SPACE}" in near:
        return "replace the no-break space, on this line or the one above, with a plain one"
    if "\t" in near:
        return "replace the tab, on this line or the one above, with spaces"
    if "{{" in near or "{%" in near:
        return RENDER_IT
    if "double-quoted" in (error.context or "") and "\\" in near:
        return "put text with backslashes, such as a Windows path, in single quotes"
    if "undefined alias" in (error.problem or ""):
        return "define its anchor, `&name`, earlier in the same file"
    start = error.context_mark or error.problem_mark
    return f"check the indentation, quotes and brackets from line {start.line + 1 if start else 1}"
