"""Figures, drawn with matplotlib without touching its backend or its global settings."""

import math
from typing import Any

import numpy as np
import torch

from bridge.base.extras import require


def pyplot() -> Any:
    return require("matplotlib.pyplot", "plotting")


def plot_confusion_matrix(
    cm: np.ndarray,
    class_names: Any = None,
    normalize: bool = False,
    title: str = "confusion matrix",
    fname: Any = None,
    show: bool = True,
    figsize: float = 12,
    fontsize: float = 32,
    colormap: str = "Blues",
) -> Any:
    """Plot true classes as rows and predicted ones as columns. `normalize` divides by row."""
    plt = pyplot()
    cells = np.asarray(cm)
    if normalize:
        with np.errstate(invalid="ignore"):
            cells = cells.astype(np.float32) / cells.sum(axis=1, keepdims=True)
    names = list(map(str, range(len(cells)) if class_names is None else class_names))
    font = max(1, int(fontsize / math.log2(max(2, len(names)))))
    with plt.ioff(), plt.rc_context({"font.size": font}):
        figure, axes = plt.subplots(figsize=(figsize, figsize))
        figure.colorbar(axes.imshow(cells, interpolation="nearest", cmap=colormap))
        axes.set(title=title, xlabel="Predicted label", ylabel="True label")
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        _write_cells(axes, cells)
        figure.tight_layout()
    if fname is not None:
        figure.savefig(fname)
    if show:
        plt.show(block=False)
    return figure


def _write_cells(axes: Any, cells: np.ndarray) -> None:
    style = "d" if np.issubdtype(cells.dtype, np.integer) else ".2f"
    dark = np.nan_to_num(cells).max() / 2
    for (row, column), cell in np.ndenumerate(cells):
        colour = "white" if cell > dark else "black"
        axes.text(column, row, format(cell, style), ha="center", color=colour)


def render_figure_to_array(figure: Any) -> np.ndarray:
    """Close a figure, and return its pixels as height x width x RGBA bytes."""
    pyplot().close(figure)
    canvas = require("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def render_figure_to_tensor(figure: Any) -> torch.Tensor:
    """Close a figure, and return its pixels as RGBA x height x width bytes."""
    return torch.from_numpy(render_figure_to_array(figure)).permute(2, 0, 1).contiguous()
