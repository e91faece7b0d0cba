"""Reading and plotting what TensorBoard's event files hold."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from bridge.errors import UsageError
from bridge.utils import images
from bridge.utils.plotting import pyplot

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


class EventReadingError(Exception):
    """An event file that is cut short or damaged."""


class EventsFileReader:
    """The events of an open file."""

    def __init__(self, events_file: BinaryIO) -> None:
        self._events_file = events_file

    def _checked(self, data: bytes) -> bytes:
        if self._events_file.read(_CHECKSUM.size) != _CHECKSUM.pack(masked_crc32c(data)):
            name = getattr(self._events_file, "name", "the event file")
            raise EventReadingError(f"{name} is cut short or damaged")
        return data

    def __iter__(self) -> Iterator[Any]:
        while header := self._events_file.read(_LENGTH.size):
            (length,) = _LENGTH.unpack(self._checked(header))
            yield Event.FromString(self._checked(self._events_file.read(length)))


class SummaryItem(NamedTuple):
    tag: str
    step: int
    wall_time: float
    value: Any
    type: str


class SummaryReader:
    """The scalars and images (BGR, as OpenCV reads them) in one folder's event files."""

    def __init__(
        self, logdir: Any, tag_filter: Iterable[str] | None = None, types: Any = ("scalar",)
    ) -> None:
        self._logdir = Path(logdir)
        self._tag_filter = None if tag_filter is None else set(tag_filter)
        self._types = set(types)
        if unknown := self._types - {"scalar", "image"}:
            raise UsageError(f"types may hold 'scalar' and 'image', but not {sorted(unknown)}")

    def _items(self, event: Any) -> Iterator[SummaryItem]:
        for entry in event.summary.value:
            if self._tag_filter is not None and entry.tag not in self._tag_filter:
                continue
            place = (entry.tag, event.step, event.wall_time)
            if "scalar" in self._types and entry.HasField("simple_value"):
                yield SummaryItem(*place, entry.simple_value, "scalar")
            if "image" in self._types and entry.HasField("image"):
                rgb = images.imread(entry.image.encoded_image_string)
                yield SummaryItem(*place, rgb[..., ::-1].copy(), "image")

    def __iter__(self) -> Iterator[SummaryItem]:
        for path in sorted(self._logdir.glob("*tfevents*")):
            with open(path, "rb") as file:
                for event in EventsFileReader(file):
                    yield from self._items(event)


def _curves(logdir: Any, step: str, metrics: Sequence[str] | None) -> dict[str, Any]:
    curves: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for folder in sorted(Path(logdir).rglob("*_log")):
        for item in SummaryReader(folder):
            if step in item.tag and (
                metrics is None or any(metric in item.tag for metric in metrics)
            ):
                curves[item.tag][folder.name.removesuffix("_log")].append((item.step, item.value))
    # A migrated script has Lightning's layout, with one value of `<loader>/<metric>` an epoch.
    runs = sorted(Path(logdir).glob("tensorboard/version_*"), key=lambda run: run.stat().st_mtime)
    for item in SummaryReader(runs[-1]) if runs and step == "epoch" and not curves else ():
        loader, _, name = item.tag.partition("/")
        if name and (metrics is None or any(metric in name for metric in metrics)):
            points = curves[f"{name}/epoch"][loader]
            points.append((len(points) + 1, item.value))
    return curves


def plot_tensorboard_log(
    logdir: Any,
    step: str = "batch",
    metrics: Sequence[str] | None = None,
    height: int | None = None,
    width: int | None = None,
) -> None:
    """Show a matplotlib figure for each metric, with a line for each loader. Sizes are pixels."""
    plt = pyplot()
    for tag, loaders in _curves(logdir, step, metrics).items():
        _, axes = plt.subplots(figsize=((width or 700) / 100, (height or 450) / 100), dpi=100)
        for loader, points in loaders.items():
            axes.plot(*zip(*points, strict=True), label=f"{loader}/{tag}")
        axes.set_title(tag)
        axes.legend()
    plt.show(block=False)


def plot_metrics(
    logdir: Any,
    step: str = "epoch",
    metrics: Sequence[str] | None = None,
    height: int | None = None,
    width: int | None = None,
) -> None:
    """Call `plot_tensorboard_log`, by default for the loss of each epoch."""
    if step not in ("batch", "epoch"):
        raise UsageError(f"step must be 'batch' or 'epoch', not {step!r}")
    plot_tensorboard_log(logdir, step, metrics or ["loss"], height, width)
