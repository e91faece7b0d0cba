"""Stand-ins for names that bridge leaves out, so that an unused import stops nothing."""

from typing import Any, NoReturn

from bridge.errors import UnsupportedError


class Placeholder(type):
    """A class that can be imported, named in annotations and subclassed, but not used."""

    _left_out: tuple[str, str]

    def _refuse(cls) -> NoReturn:
        name, advice = cls._left_out
        raise UnsupportedError(f"`{name}` is not available", fix=advice)

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        cls._refuse()

    def __getattr__(cls, attribute: str) -> NoReturn:
        # Introspection probes for private names and must find them missing.
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        cls._refuse()


def placeholder(qualified_name: str, advice: str) -> Placeholder:
    module, _, name = qualified_name.rpartition(".")
    return Placeholder(name, (), {"_left_out": (qualified_name, advice), "__module__": module})
