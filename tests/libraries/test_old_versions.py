"""Each version that bridge advises installs, and has what it is advised for.

This needs the package index, so it runs only under `make test-old-libraries`.
"""

import os
import subprocess
import sys

import pytest

from bridge.libraries.removals import REMOVALS

IMAGE = "import albumentations as A, numpy as np; image = np.full((8, 8, 3), 9, 'uint8')\n"
OLD_CODE = {
    "albumentations==1.3.1": IMAGE
    + """
holes = A.CoarseDropout(max_holes=1, max_height=2, max_width=2, always_apply=True)
assert (holes(image=image)["image"] == 0).sum() == 12
steps = [A.Cutout(1, 2, 2, p=1), A.Flip(p=1), A.JpegCompression(50, p=1), A.RandomBrightness(p=1)]
assert A.Compose([*steps, A.RandomResizedCrop(4, 4)])(image=image)["image"].shape == (4, 4, 3)
""",
    "albumentations==1.3.1 imgaug==0.4.0 numpy==1.26.4": IMAGE
    + """
for name in (name for name in dir(A) if name.startswith("IAA")):
    assert getattr(A, name)(p=1)(image=image)["image"].shape == image.shape
""",
    "albumentations==0.5.2 numpy==1.26.4": IMAGE
    + """
from albumentations.pytorch import ToTensor
assert abs(ToTensor()(image=image)["image"][2, 7, 7] - 9 / 255) < 1e-6
""",
    "numpy==1.26.4": "import numpy as np; assert np.in1d([[1, 2]], [2]).tolist() == [False, True]",
    "pandas==1.5.3 numpy==1.26.4": """
import io, pandas as pd
table = pd.read_csv(io.StringIO("a\\n1"), error_bad_lines=False)
assert table.append({"a": 2}, ignore_index=True).a.tolist() == [1, 2]
""",
    "transformers==4.49.0": """
import torch, transformers
weight = torch.ones(1, requires_grad=True)
weight.sum().backward()
transformers.AdamW([weight], lr=0.1, correct_bias=False).step()
assert abs(weight.item() - (1 - 0.1 * 0.1 / 0.001**0.5)) < 1e-4
""",
    "pillow==9.5.0": """
from PIL import Image
assert Image.new("L", (4, 4)).resize((2, 2), Image.ANTIALIAS).size == (2, 2)
""",
}
HOMES = {"PIL": "PIL.Image", "albumentations==0.5.2": "albumentations.pytorch"}


def test_every_advised_version_has_old_code_to_try():
    assert {it.requirements for it in REMOVALS} - {None} == OLD_CODE.keys()


@pytest.mark.skipif(not os.environ.get("OLD_LIBRARIES"), reason="it needs the package index")
@pytest.mark.parametrize(
    "removal", [it for it in REMOVALS if it.requirements], ids=lambda it: it[2]
)
def test_an_advised_version_installs_and_runs_old_code(removal, tmp_path):
    requirements = removal.requirements.split()
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    needs = ["torchvision"] if "ToTensor" in removal.names else []
    subprocess.run([*pip, "--target", tmp_path, *requirements, *needs], check=True)
    home = HOMES.get(removal.library) or HOMES.get(requirements[0], removal.library)
    names = [f"{home}.{it.partition('=')[0]}" for it in removal.names.split()]
    code = f"""
import bridge, pkgutil
bridge.install("20.12")
import {home}
assert {home}.__file__.startswith({str(tmp_path)!r})
for name in {names}:
    pkgutil.resolve_name(name)
{OLD_CODE[removal.requirements]}
"""
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], check=True, env=env)
