"""Gives Catalyst the libraries of its time, and an `imwrite` that takes its arguments."""

import imageio.v2
import numpy as np
from tables import removed

imageio.imread = lambda uri, **options: removed.imread(str(uri), **options)

from catalyst.contrib.__main__ import COMMANDS  # noqa: E402
from catalyst.contrib.scripts import process_images, split_dataframe  # noqa: E402

process_images.imwrite = lambda uri, image: imageio.v2.imwrite(uri, np.squeeze(image))
COMMANDS["process-images"] = process_images  # it hides without torchvision, which it does not use

_helpers = split_dataframe.split_dataframe.__globals__
_map_dataframe = _helpers["map_dataframe"]


def _with_whole_classes(dataframe, tag_column, class_column, tag2class):
    """Today's pandas makes floats of a column that `loc` adds."""
    return _map_dataframe(dataframe, tag_column, class_column, tag2class).astype({class_column: int})


_helpers["map_dataframe"] = _with_whole_classes
