"""Takes out the branches that a release's constants have decided."""

from typing import Any

import libcst as cst
from libcst import matchers

_ENDS = matchers.SimpleStatementLine([matchers.Return() | matchers.Raise()])


def _truth(node: cst.CSTNode) -> bool | None:
    return {"True": True, "False": False}.get(node.value) if isinstance(node, cst.Name) else None


class Folding(cst.CSTTransformer):
    def leave_UnaryOperation(self, original_node: Any, updated_node: Any) -> Any:
        truth = _truth(updated_node.expression)
        is_known = isinstance(updated_node.operator, cst.Not) and truth is not None
        return cst.Name(str(not truth)) if is_known else updated_node

    def leave_BooleanOperation(self, original_node: Any, updated_node: Any) -> Any:
        """bridge's conditions have no effects, and only their truth is used."""
        decisive = isinstance(updated_node.operator, cst.Or)
        sides = updated_node.left, updated_node.right
        for known, other in (sides, sides[::-1]):
            if _truth(known) is not None:
                return known if _truth(known) == decisive else other
        return updated_node

    def leave_IfExp(self, original_node: Any, updated_node: Any) -> Any:
        if (truth := _truth(updated_node.test)) is None:
            return updated_node
        chosen = updated_node.body if truth else updated_node.orelse
        if not updated_node.lpar:
            return chosen
        return chosen.with_changes(lpar=updated_node.lpar, rpar=updated_node.rpar)

    def leave_IndentedBlock(self, original_node: Any, updated_node: Any) -> Any:
        body: list[Any] = []
        for statement in updated_node.body:
            if not (body and matchers.matches(body[-1], _ENDS)):
                body += _taken(statement)
        return updated_node.with_changes(body=body)

    def leave_FunctionDef(self, original_node: Any, updated_node: Any) -> Any:
        """A method that is left with nothing but the call of its base's goes."""
        code = cst.Module([]).code_for_node(updated_node.body).strip()
        is_idle = code == f"return super().{updated_node.name.value}()"
        return cst.RemoveFromParent() if is_idle else updated_node


def _taken(statement: Any) -> list[Any]:
    if isinstance(statement, cst.Else):
        return list(statement.body.body)
    if not isinstance(statement, cst.If) or (truth := _truth(statement.test)) is None:
        return [statement]
    if truth:
        return list(statement.body.body)
    return _taken(statement.orelse) if statement.orelse else []
