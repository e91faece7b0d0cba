"""Gives Catalyst the libraries of its time, and an `imwrite` that takes its arguments."""

import os

import imageio.v2
import numpy as np
from tables import removed

imageio.imread = lambda uri, **options: removed.imread(str(uri), **options)

from catalyst.contrib.scripts import process_images, split_dataframe  # noqa: E402

process_images.imwrite = lambda uri, image: imageio.v2.imwrite(uri, np.squeeze(image))
if not os.environ["ORACLE_RELEASE"].startswith("19"):
    from catalyst.contrib.__main__ import COMMANDS

    COMMANDS["process-images"] = process_images  # hidden without torchvision, which it never uses

_helpers = split_dataframe.split_dataframe.__globals__
_map_dataframe = _helpers["map_dataframe"]


def _with_whole_classes(dataframe, tag_column, class_column, tag2class):
    """Today's pandas makes floats of a column that `loc` adds."""
    return _map_dataframe(dataframe, tag_column, class_column, tag2class).astype(
        {class_column: int}
    )


_helpers["map_dataframe"] = _with_whole_classes
