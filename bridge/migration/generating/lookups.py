"""`runner.callbacks` and `runner.loggers`, for the user's code that looks something up there."""

from typing import Any

from bridge.migration.draft import NotPlainError, Obstacle
from bridge.migration.generating.form import running_code
from bridge.migration.generating.writer import Writer, item
from bridge.migration.observing.lookups import Lookup
from bridge.migration.observing.recipe import Recipe
from bridge.migration.rendering import literal

_USUAL_BOARDS = {"tensorboard", "_tensorboard"}
_ADVICE = "Do without it, or look up one of your own callbacks by a key that is written out."


def offer_callbacks(writer: Writer) -> None:
    """Under Catalyst's keys and in its order. The built-in ones are lines now, and so None."""
    recipe = writer.recipe
    lookups = [pair for own in running_code(recipe) for pair in own.usage.lookups.items()]
    if not lookups:
        return
    names = _own_names(recipe)
    NotPlainError.raise_for(
        [
            Obstacle("`callbacks` of the runner", _ADVICE, place)
            for lookup, place in lookups
            if not _finds_own(lookup, recipe, names)
        ]
    )
    entries = (
        f"{literal(key)}: {item('self.callbacks', names[key]) if key in names else None}"
        for key in recipe.held_callbacks
    )
    writer.init.append(f"self.run.callbacks = {{{', '.join(entries)}}}")


def offer_boards(writer: Writer) -> None:
    """A project may have given its TensorBoard logger any name."""
    loggers = writer.recipe.loggers.items()
    names = [name for name, logger in loggers if type(logger).__name__ == "TensorboardLogger"]
    if "loggers" in writer.paths and not _USUAL_BOARDS.issuperset(names):
        writer.init.append(f"self.run.board_names = {literal(names)}")


def may_find_built_in(lookup: Lookup, recipe: Recipe) -> bool:
    return not _finds_own(lookup, recipe, _own_names(recipe))


def _own_names(recipe: Recipe) -> dict[Any, str]:
    """From Catalyst's key of each of the user's callbacks, to the module's."""
    names = {id(one.callback): one.name for one in recipe.listeners if one.own}
    held = recipe.held_callbacks.items()
    return {key: names[id(callback)] for key, callback in held if id(callback) in names}


def _finds_own(lookup: Lookup, recipe: Recipe, names: dict[Any, str]) -> bool:
    """Or finds nothing, as it did before."""
    held = recipe.held_callbacks
    match lookup.by:
        case "key":
            return lookup.value in names or lookup.value not in held
        case "position":
            return all(key in names for key in list(held)[lookup.value :][:1])
        case "class":
            fitting = [key for key in held if lookup.value in _class_names(held[key])]
            return bool(fitting) and all(key in names for key in fitting)
    return lookup.by == "names"


def _class_names(callback: Any) -> set[str]:
    return {kind.__name__ for kind in type(callback).__mro__}
