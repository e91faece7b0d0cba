"""The lines about checkpoints that scripts parse, in Catalyst's formats."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from bridge.runtime.loggers.console import say


def say_ranking(scores: Iterable[tuple[Any, float]], title: str = "Top best models:") -> None:
    """A line for each file, with a tab before its score."""
    say("\n".join([title, *(f"{path}\t{float(score):.4f}" for path, score in scores)]))


def say_saved(path: Any) -> None:
    say(f"Saved checkpoint at {path}")


@contextlib.contextmanager
def announcing_parts(parts: Iterable[str], path: Any) -> Iterator[None]:
    """Around the loading of single parts of a file."""
    listed = ", ".join(parts)
    say(f"=> Loading {listed} from {path}")
    yield
    say(f"   loaded: {listed}")
