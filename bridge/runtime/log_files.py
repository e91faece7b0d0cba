"""Writers of logs that fail aloud. The stock ones print a traceback, and let the run go on."""

import itertools
import logging
import os
import socket
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from bridge.utils.files import append, make_folder

_file_numbers = itertools.count()


class LogFileHandler(logging.FileHandler):
    """Adds each record to a text file, and raises if it cannot."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, encoding="utf-8", delay=True)
        make_folder(path.parent)
        append(path, b"")

    def emit(self, record: logging.LogRecord) -> None:
        append(self.baseFilename, f"{self.format(record)}\n".encode("utf-8", "backslashreplace"))


class Board(SummaryWriter):
    """Writes each event at once, where torch's own leaves that to a thread."""

    file_writer: Any
    all_writers: Any

    def _get_file_writer(self) -> FileWriter:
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
        self._records = RecordWriter(SimpleNamespace(write=lambda record: append(path, record)))
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event) -> None:
        self._records.write(event.SerializeToString())

    def flush(self) -> None: ...
    def close(self) -> None: ...
