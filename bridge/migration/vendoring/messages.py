"""bridge's errors and notices as Python's own exceptions and warnings."""

import builtins
import re
from collections.abc import Iterator

import libcst as cst


def builtin_error(error: type) -> str:
    """The nearest exception of Python's among its bases."""
    for kind in error.__mro__:
        bases = [base.__name__ for base in kind.__bases__ if hasattr(builtins, base.__name__)]
        if bases:
            return "RuntimeError" if bases == ["Exception"] else bases[-1]
    return "RuntimeError"


def with_one_message(call: cst.Call) -> cst.Call:
    """The place, the problem and the fix as one text."""
    given = {arg.keyword.value if arg.keyword else "": arg.value for arg in call.args}
    if len(given) < 2:
        return call
    pieces = [*_literals(given[""])]
    if "where" in given:
        pieces = [*_ending_in(": ", given["where"]), *pieces]
    if "fix" in given:
        pieces = [*pieces[:-1], _appended(pieces[-1], "; "), *_literals(given["fix"])]
    text = cst.parse_expression(f"({' '.join(pieces)})").with_changes(lpar=[], rpar=[])
    return cst.Call(call.func, [cst.Arg(text)])


def as_choices(suggestion: cst.Call) -> cst.BaseExpression:
    """`suggest(name, known)` as a text that lists what is known."""
    known = cst.Module([]).code_for_node(suggestion.args[1].value)
    return cst.parse_expression(_field(f"list({known})", before="choose from "))


def tells_of_a_fix(notice: str) -> bool:
    """That a result differs from Catalyst's is no news once a project has left. A trap still is."""
    words = re.sub(r'"\s+f?"', "", notice)
    return "Catalyst" in words and not re.search(
        r"\b[aA]s (in (this release of )?)?Catalyst", words
    )


def with_stack_level(call: cst.Call) -> cst.Call:
    level = cst.ensure_type(cst.parse_expression("warn(stacklevel=2)"), cst.Call).args
    return cst.Call(call.func, [cst.Arg(call.args[0].value), *level])


def _literals(node: cst.BaseExpression) -> Iterator[str]:
    """String literals that spell an expression when they stand side by side."""
    code = cst.Module([]).code_for_node
    if isinstance(node, cst.ConcatenatedString):
        yield from (*_literals(node.left), *_literals(node.right))
    elif isinstance(node, cst.BaseString):
        yield code(node.with_changes(lpar=[], rpar=[]))
    else:
        yield _field(code(node))


def _field(code: str, before: str = "") -> str:
    """Before Python 3.12, a field cannot hold the quotes of its f-string."""
    quote = '"""' if "\n" in code or ("'" in code and '"' in code) else '"'
    code = code.replace('"', "'") if quote == '"' else code
    return f"f{quote}{before}{{{code}}}{quote}"


def _ending_in(end: str, node: cst.BaseExpression) -> list[str]:
    *first, last = _literals(node)
    return [*first, _appended(last, end)]


def _appended(literal: str, end: str) -> str:
    quote = '"""' if literal.endswith('"""') else literal[-1]
    return literal.removesuffix(quote) + end + quote
