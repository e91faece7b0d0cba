import sys
from pathlib import Path

import pytest

from bridge.config import libraries


def test_an_installed_library_is_named_under_each_prefix(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    Path("segmentation_models_pytorch.py").write_text("class Unet: ...")
    assert list(libraries.smp_names(["smp.", "S."])) == ["smp.Unet", "S.Unet"]
    del sys.modules["segmentation_models_pytorch"]


def test_a_broken_library_stops_nothing(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    Path("segmentation_models_pytorch.py").write_text("raise OSError('built for another torch')")
    with pytest.warns(UserWarning, match="built for another torch"):
        assert libraries.smp_names(["smp."]) == {}
