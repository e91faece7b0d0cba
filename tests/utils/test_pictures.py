"""Images, figures and TensorBoard's files."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from bridge.compat.v19.dl.utils import plot_metrics
from bridge.compat.v19.utils.tensorboard import EventReadingError, SummaryReader, SummaryWriter
from bridge.compat.v22.contrib import utils
from PIL import Image, ImageOps

from bridge.compat.v19 import utils as utils19

PIXELS = np.random.RandomState(0).randint(256, size=(8, 16, 3)).astype(np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore:.*non-interactive")


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("imread", [utils.imread, utils19.imread])
def test_a_photo_is_turned_upright(tmp_path, imread, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(tmp_path / "a.JPG", exif=exif)

    with Image.open(tmp_path / "a.JPG") as photo:
        upright = np.array(ImageOps.exif_transpose(photo))

    np.testing.assert_array_equal(imread("a.JPG", rootpath=tmp_path), upright)


@pytest.mark.parametrize("name", ["a.tif", "a.bmp"])
def test_grey_files_are_read_as_rgb(tmp_path, name):
    Image.fromarray(PIXELS[..., 0]).save(tmp_path / name)

    np.testing.assert_array_equal(utils.imread(tmp_path / name), PIXELS[..., [0, 0, 0]])


def test_pages_come_back_as_channels(tmp_path):
    utils19.mimwrite_with_meta(tmp_path / "a.tiff", np.moveaxis(PIXELS, -1, 0), {"compress": 9})

    np.testing.assert_array_equal(utils19.mimread(tmp_path / "a.tiff"), PIXELS)
    with Image.open(tmp_path / "a.tiff") as file:
        assert "deflate" in file.info["compression"]


@pytest.mark.parametrize("name", ["mask.gif", "mask.png"])
@pytest.mark.parametrize("read", [utils.mimread, utils19.imread])
def test_a_grey_palette_gives_one_channel(tmp_path, read, name):
    bits = PIXELS[..., 0] % 2
    mask = Image.fromarray(bits).convert("P")
    mask.putpalette([0, 0, 0, 255, 255, 255])
    mask.save(tmp_path / name)

    np.testing.assert_array_equal(read(tmp_path / name), bits[..., None] * 255)


@pytest.mark.parametrize(
    ("counts", "normalize", "cells"),
    [([[1, 3], [0, 0]], True, ["0.25", "0.75", "nan", "nan"]), ([[7]], False, ["7"])],
)
def test_a_confusion_matrix_is_drawn_and_leaves_no_trace(counts, normalize, cells):
    before = dict(plt.rcParams)

    figure = utils.plot_confusion_matrix(np.array(counts), None, normalize, show=False, figsize=4)

    assert [text.get_text() for text in figure.axes[0].texts] == cells
    assert utils19.render_figure_to_tensor(figure).shape == (4, 400, 400)
    assert (plt.get_fignums(), dict(plt.rcParams)) == ([], before)


@pytest.fixture
def logdir(tmp_path):
    with SummaryWriter(tmp_path / "valid_log") as writer:
        for step, loss in enumerate([2, 0.5]):
            writer.add_scalar("loss/epoch", loss, step)
            writer.add_scalar("loss/batch", 9, step)
        writer.add_image("input", PIXELS, dataformats="HWC")
    return tmp_path


def test_summaries_are_read_back(logdir):
    *losses, image = SummaryReader(
        logdir / "valid_log", ["loss/epoch", "input"], ["scalar", "image"]
    )

    assert [(item.step, item.value) for item in losses] == [(0, 2), (1, 0.5)]
    np.testing.assert_array_equal(image.value, PIXELS[..., ::-1])


def test_a_cut_event_file_is_named(logdir):
    (path,) = (logdir / "valid_log").iterdir()
    path.write_bytes(path.read_bytes()[:-9])

    with pytest.raises(EventReadingError, match="tfevents"):
        list(SummaryReader(path.parent))


def test_the_loss_is_plotted_by_epoch(logdir):
    plot_metrics(logdir)

    (line,) = plt.gca().lines
    assert (line.get_label(), list(line.get_ydata())) == ("valid/loss/epoch", [2, 0.5])
