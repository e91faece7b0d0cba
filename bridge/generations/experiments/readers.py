"""`ReaderCompose`, with the argument names of 19.x and 20.x."""

from collections.abc import Sequence
from typing import Any

from bridge.data.readers import Reader, read_all


class ReaderCompose:
    """Several readers as one. Each of the `mixins` then reads and extends the sample."""

    def __init__(self, readers: Sequence[Reader], mixins: Sequence[Reader] | None = None) -> None:
        self.readers = readers
        self.mixins = mixins or []

    def __call__(self, row: Any) -> dict[Any, Any]:
        sample = read_all(self.readers, row)
        for mixin in self.mixins:
            sample = {**sample, **mixin(sample)}
        return sample
