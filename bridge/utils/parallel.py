"""Mapping over a pool of processes, or over none."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

from tqdm import tqdm


class DumbPool:
    """A pool that works in this process."""

    def imap_unordered(self, func: Callable[[Any], Any], args: Iterable[Any]) -> Iterator[Any]:
        return map(func, args)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        """Let exceptions through."""


def get_pool(workers: int | None) -> Any:
    return multiprocessing.Pool(workers) if workers and workers > 0 else DumbPool()


def parallel_imap(func: Callable[[Any], Any], args: Iterable[Any], pool: Any) -> list[Any]:
    """Return the results, in the order in which they finish."""
    return list(pool.imap_unordered(func, args))


def tqdm_parallel_imap(
    func: Callable[[Any], Any],
    args: Iterable[Any],
    pool: Any,
    total: int | None = None,
    pbar: Any = tqdm,
) -> list[Any]:
    """Run `parallel_imap` with a progress bar."""
    results = pool.imap_unordered(func, args)
    if total is None and isinstance(args, Sized):
        total = len(args)
    return list(results if pbar is None else pbar(results, total=total))
