import pytest
import torch

from tests.vision import zoo


@pytest.fixture(scope="session")
def torch_home(tmp_path_factory):
    pytest.importorskip("torchvision", reason="`make test-vision` runs this")
    folder = tmp_path_factory.mktemp("torch_home")
    zoo.write_pretrained(folder)
    return folder


@pytest.fixture
def pretrained(torch_home, monkeypatch):
    """For a test that needs torchvision."""
    monkeypatch.setenv("TORCH_HOME", str(torch_home))
    monkeypatch.setattr(torch.hub, "download_url_to_file", zoo.no_download)
