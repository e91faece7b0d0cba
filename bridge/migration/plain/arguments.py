"""A callback's arguments, as they are translated one by one."""

from typing import Any

from bridge.config.calling import parameters_of
from bridge.migration.draft import NotPlainError
from bridge.migration.plain.parts import Part


class Arguments:
    """Those of one callback. Any that is set and never read would be lost, and is refused."""

    def __init__(self, part: Part) -> None:
        part.check()
        self.part, self._unread = part, set(part.arguments)

    def take(self, *names: str, default: Any = None) -> Any:
        """The first that is set, of an argument's names over the years."""
        self._unread -= set(names)
        known = parameters_of(self.part.factory).keys() | self.part.arguments.keys()
        values = (self.part.value_of(name) for name in names if name in known)
        return next((it for it in values if it is not None), default)

    def key(self, name: str) -> str:
        if not isinstance(value := self.take(name), str) or value == "__all__":
            raise self.refusal(name)
        return value

    def finish(self) -> None:
        known = parameters_of(self.part.factory)
        for name in sorted(self._unread):
            if name not in known or self.part.arguments[name] != known[name].default:
                raise self.refusal(name)

    def refusal(self, name: str) -> NotPlainError:
        return NotPlainError(f"`{name}` of {self.part.name}, as it is set")
