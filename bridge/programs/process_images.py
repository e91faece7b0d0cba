"""`process-images`: a copy of a folder of images, resized and without their metadata."""

import argparse
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bridge.base.extras import require
from bridge.base.files import make_folder, reporting_write_errors
from bridge.errors import UsageError
from bridge.programs.flags import Flag, add_flags, parser_of, switch
from bridge.programs.outputs import refuse_overwriting
from bridge.programs.release import is_within, served
from bridge.utils import images
from bridge.utils.parallel import get_pool, tqdm_parallel_imap

_BY_EXTENSION = "-19.12.2"
_LANCZOS = 4  # OpenCV's `INTER_LANCZOS4`
_FLAGS = (
    Flag("--in-dir", "the folder of the images", type=Path, required=True),
    Flag("--out-dir", "the folder for their copies", type=Path, required=True),
    Flag("--num-workers -j", "how many processes work", type=int, default=1),
    Flag("--extension", "that of the files to take", _BY_EXTENSION, default="jpg"),
    Flag("--max-size", "the length that the longer side gets", type=int),
    switch("--clear-exif", "until 19.12.2, do not rotate a JPEG by its EXIF tag", default=True),
    switch("--grayscale", "convert to grey", default=False),
    switch("--expand-dims", "makes no difference to the files", default=True),
)


def build_args(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return add_flags(parser, _FLAGS)


def parse_args() -> argparse.Namespace:
    return parser_of(_FLAGS).parse_args()


def py3round(number: float) -> int:
    """Round halves to the even neighbour."""
    return round(number)


def preserve_channel_dim(func: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Restore the axis of a single channel, which OpenCV's functions drop."""

    @functools.wraps(func)
    def keeping_channels(img: np.ndarray, *args: Any, **kwargs: Any) -> np.ndarray:
        changed = func(img, *args, **kwargs)
        return images.with_channels(changed) if img.shape[2:] == (1,) else changed

    return keeping_channels


@preserve_channel_dim
def longest_max_size(img: np.ndarray, max_size: int, interpolation: int) -> np.ndarray:
    """Scale up or down, until the longer side has `max_size` pixels."""
    if (longest := max(img.shape[:2])) == max_size:
        return img
    rows, columns = (max(1, round(side * (max_size / longest))) for side in img.shape[:2])
    return require("cv2", "--max-size").resize(img, (columns, rows), interpolation=interpolation)


@dataclass
class Preprocessor:
    in_dir: Path
    out_dir: Path
    max_size: int | None = None
    clear_exif: bool = True
    grayscale: bool = False
    expand_dims: bool = True
    interpolation: int = _LANCZOS
    extension: str = field(default="jpg", kw_only=True)

    def preprocess(self, image_path: Path) -> None:
        """Write the copy of one image, or say why it cannot be read."""
        try:
            image = self._read(image_path)
        except (OSError, RuntimeError, SyntaxError, ValueError) as error:  # it varies by format
            print(f"Cannot read file {image_path}, exception: {error}", flush=True)
            return
        if self.max_size is not None:
            image = longest_max_size(image, self.max_size, self.interpolation)
        make_folder((target := self._target(image_path)).parent)
        with reporting_write_errors(target):
            images.imwrite(target, np.uint8(image.clip(0, 255).round()))

    def process_all(self, pool: Any) -> None:
        images.imageio()
        if self.max_size is not None and self.max_size < 1:
            raise UsageError(f"--max-size is {self.max_size}", fix="give a number of pixels")
        sources = self._sources()
        refuse_overwriting([self.in_dir], [self.out_dir])
        refuse_overwriting(sources, map(self._target, sources))
        tqdm_parallel_imap(self.preprocess, sources, pool)

    def _read(self, path: Path) -> np.ndarray:
        is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
        keeps_rotation = is_jpeg and self.clear_exif and is_within(_BY_EXTENSION)
        options = {"exifrotate": False} if keeps_rotation else {}
        # Some releases' own reader gives grey from 0 to 1, which would be written as black.
        read = images.imread if self.grayscale else served("imread")
        return read(path, grayscale=self.grayscale, expand_dims=False, **options)

    def _target(self, source: Path) -> Path:
        return Path(self.out_dir, source.relative_to(self.in_dir))

    def _sources(self) -> list[Path]:
        """Without the copies of an earlier run into a folder inside `in_dir`."""
        found: list[Path] = []
        copies = os.path.realpath(self.out_dir)
        for parent, folders, files in os.walk(self.in_dir):
            folders[:] = [
                name for name in folders if os.path.realpath(Path(parent, name)) != copies
            ]
            found += (Path(parent, name) for name in files if self._takes(name))
        if not found:
            kind = f".{self.extension} files" if is_within(_BY_EXTENSION) else "images"
            raise UsageError(f"there are no {kind} here", where=self.in_dir, fix="check --in-dir")
        return sorted(found)

    def _takes(self, name: str) -> bool:
        if is_within(_BY_EXTENSION):
            return Path(name).match(f"*.{self.extension}")
        return images.has_image_extension(name)


def main(args: argparse.Namespace, _: Any = None) -> None:
    options = {
        name: value for name, value in vars(args).items() if name not in ("command", "num_workers")
    }
    with get_pool(args.num_workers if args.num_workers > 1 else None) as pool:
        Preprocessor(**options).process_all(pool)
