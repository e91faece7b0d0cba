"""Log writers that raise when a write fails. The stock ones print the error and carry on."""

import io
import itertools
import logging
import os
import socket
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from bridge.base.files import append, make_folder
from bridge.base.numbers import numeric_items

_BUFFERED_ROWS = 50
_file_numbers = itertools.count()


class LogFileHandler(logging.FileHandler):
    """Adds each record to a text file, and raises if it cannot."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, encoding="utf-8", delay=True)
        make_folder(path.parent)
        append(path, b"")

    def emit(self, record: logging.LogRecord) -> None:
        append(self.baseFilename, f"{self.format(record)}\n".encode("utf-8", "backslashreplace"))


class EventWriter(SummaryWriter):
    """A `SummaryWriter` that writes in the calling thread, not in torch's background one."""

    file_writer: Any
    all_writers: Any

    def __init__(self, folder: str) -> None:
        self._rows: list[tuple[dict[str, float], str, int, float]] = []
        super().__init__(folder)

    def add_row(self, metrics: Mapping[Any, Any], suffix: str, step: int) -> None:
        """The numbers among the metrics. Rows of batches are buffered, up to a `flush`."""
        if numbers := numeric_items(metrics):
            self._rows.append((numbers, suffix, int(step), time.time()))
        if suffix != "/batch" or len(self._rows) >= _BUFFERED_ROWS:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            self._get_file_writer().event_writer.add_events(_scalars_event(*row) for row in rows)

    def close(self) -> None:
        self.flush()
        super().close()

    def _get_file_writer(self) -> Any:
        if self.file_writer is None:
            self.file_writer = _DirectFileWriter(self.log_dir)
            self.all_writers = {self.log_dir: self.file_writer}
        return self.file_writer


def _scalars_event(numbers: Mapping[str, float], suffix: str, step: int, wall_time: float) -> Event:
    """One event for all, since TensorBoard computes each event's checksums in pure Python."""
    event = Event(wall_time=wall_time, step=step)
    add_value = event.summary.value.add
    for name, number in numbers.items():
        add_value(tag=(name + suffix).encode("utf-8", "backslashreplace"), simple_value=number)
    return event


class _DirectFileWriter(FileWriter):
    def __init__(self, folder: str) -> None:
        self.event_writer = _EventFile(folder)


class _EventFile:
    """Writes through `append`, which adds all records or none, and lets `--continue` undo it."""

    def __init__(self, folder: str) -> None:
        make_folder(folder)
        self._folder = folder
        # TensorBoard reads a folder's files in the order of their names.
        origin = f"{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}"
        name = f"events.out.tfevents.{origin}.{next(_file_numbers):06d}"
        self._path = Path(folder, name).absolute()
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event) -> None:
        self.add_events([event])

    def add_events(self, events: Iterable[Event]) -> None:
        content = io.BytesIO()
        records = RecordWriter(content)
        for event in events:
            records.write(event.SerializeToString())
        append(self._path, content.getvalue())

    def flush(self) -> None: ...
    def close(self) -> None: ...
