"""Refuses the arguments that albumentations 2 drops, after which a transform uses its defaults."""

import functools
import inspect
import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from bridge.errors import BridgeError, nearest
from bridge.libraries.removals import ALBUMENTATIONS, pin


class DroppedArgumentError(BridgeError, ValueError):
    """An argument of albumentations 1 or earlier. `argument` is its keyword, if it has one."""

    argument: str | None = None


def dropped_arguments(
    transform: str, parameters: Collection[str], positional: int, keywords: Mapping[str, Any]
) -> Iterator[DroppedArgumentError]:
    fix = f"{pin(ALBUMENTATIONS)}; or write the arguments of albumentations 2"
    for key, value in keywords.items():
        changes_nothing = key == "always_apply" and value in (False, None)
        if key not in (*parameters, "strict") and not changes_nothing:
            meant = "p=1" if key == "always_apply" else nearest(key, parameters, cutoff=0.85)
            problem = f"albumentations 2 would drop the argument `{key}` of `{transform}`"
            error = DroppedArgumentError(problem, fix=f"{fix}, such as `{meant}`" if meant else fix)
            error.argument = key
            yield error
    if positional > len(parameters):
        problem = (
            f"albumentations 2 reads only {', '.join(f'`{name}`' for name in parameters)} of the "
            f"{positional} positional arguments of `{transform}`, and would drop the rest"
        )
        yield DroppedArgumentError(problem, fix=fix)


def _caller() -> str | None:
    for frame, line in traceback.walk_stack(sys._getframe()):
        library = str(frame.f_globals.get("__name__")).partition(".")[0]
        if library not in ("albumentations", "bridge"):
            return f"{frame.f_code.co_filename}:{line}"
    return None


def _guard(transform: Any) -> None:
    constructor = transform.__init__
    parameters = list(inspect.signature(constructor).parameters)[1:]

    @functools.wraps(constructor)
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        for error in dropped_arguments(type(self).__name__, parameters, len(args), kwargs):
            error.where = _caller()
            raise error
        constructor(self, *args, **kwargs)

    transform.__init__ = construct


def refuse_dropped_arguments() -> None:
    library = sys.modules["albumentations"]
    if getattr(library, "__version__", "0").startswith(("0", "1.")):
        return
    transforms = [library.BasicTransform]
    for transform in transforms:
        transforms += [child for child in transform.__subclasses__() if child not in transforms]
        # The constructors without a schema are plain Python, and drop nothing.
        if "InitSchema" in vars(transform):
            _guard(transform)
