"""Writers of logs that fail aloud. The stock ones print a traceback, and let the run go on."""

import functools
import itertools
import logging
import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from bridge.base.files import append, make_folder
from bridge.runtime.loggers import event_records
from bridge.utils import unread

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
    """Writes each event at once, where torch's own leaves that to a thread."""

    file_writer: Any
    all_writers: Any

    def __init__(self, folder: str) -> None:
        self._rows: list[tuple[Mapping[Any, Any], str, int, float]] = []
        super().__init__(folder)

    def add_row(self, metrics: Mapping[Any, Any], suffix: str, step: int) -> None:
        """The numbers among the metrics. Those of batches wait for each other, as a block."""
        self._rows.append((unread.unread_numbers(metrics), suffix, int(step), time.time()))
        if len(self._rows) == 1:
            unread.when_read(self._write_rows)

    def _write_rows(self) -> None:
        rows, self._rows = self._rows, []
        events = [event for row in rows for event in event_records.scalar_events(*row)]
        if events:
            self._get_file_writer().event_writer.add_serialized(events)

    def flush(self) -> None:
        if self._rows:
            unread.settle()
            self._write_rows()
        super().flush()

    def close(self) -> None:
        self.flush()
        super().close()

    def _get_file_writer(self) -> Any:
        if self.file_writer is None:
            self.file_writer = _DirectFileWriter(self.log_dir)
            self.all_writers = {self.log_dir: self.file_writer}
        return self.file_writer


class _DirectFileWriter(FileWriter):
    def __init__(self, folder: str) -> None:
        self.event_writer = _EventFile(folder)


class _EventFile:
    def __init__(self, folder: str) -> None:
        make_folder(folder)
        self._folder = folder
        # TensorBoard reads a folder's files in the order of their names.
        origin = f"{int(time.time()):010d}.{socket.gethostname()}.{os.getpid()}"
        path = Path(folder, f"events.out.tfevents.{origin}.{next(_file_numbers):06d}").absolute()
        self._write = functools.partial(append, path)
        self._records = RecordWriter(SimpleNamespace(write=self._write))
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event) -> None:
        self._records.write(event.SerializeToString())

    def add_serialized(self, events: list[bytes]) -> None:
        if event_records.fits_a_block(events):
            return self._write(event_records.as_records(events))
        for event in events:
            self._records.write(event)

    def flush(self) -> None: ...
    def close(self) -> None: ...
