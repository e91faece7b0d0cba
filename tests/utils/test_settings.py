import pytest
from bridge.compat.v20.settings import Settings as Settings20
from bridge.compat.v21.settings import Settings as Settings21
from bridge.compat.v22.settings import Settings

from bridge.errors import ConfigError
from bridge.notices import BridgeWarning


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/src")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "project"


def test_the_project_overrides_the_user(project):
    (project.parent / "catalyst").write_text("[catalyst]\nuse_lz4 = 1\nlog_batch_metrics = 1")
    (project / "setup.cfg").write_text("[catalyst]\nuse_lz4 = false\npruning_required = no")

    found = Settings.parse()

    assert (found.log_batch_metrics, found.use_lz4, found.pruning_required) == (True, False, False)


def test_the_environment_sets_a_switch(monkeypatch):
    monkeypatch.setenv("CATALYST_COMPUTE_PER_CLASS_METRICS", "1")

    assert Settings().compute_per_class_metrics


def test_a_switch_can_be_turned_off():
    with pytest.warns(BridgeWarning, match="Catalyst left it on"):
        assert not Settings(log_epoch_metrics=False).log_epoch_metrics


@pytest.mark.parametrize("name", ["hydra_required", "use_pyarrow"])
def test_a_setting_without_effect_is_reported(project, name):
    (project / ".catalyst").write_text(f"[catalyst]\n{name} = true")

    with pytest.warns(BridgeWarning, match=f"`{name}`.* no effect"):
        Settings.parse()


def test_a_bad_value_names_its_file(project):
    (project / "tox.ini").write_text("[catalyst]\nuse_lz4 = maybe")

    with pytest.raises(ConfigError, match=r"tox\.ini: `use_lz4` is 'maybe'"):
        Settings.parse()


def test_each_generation_reads_its_own_settings(project):
    (project / ".catalyst").write_text("[catalyst]\nhydra_required = false\nuse_lz4 = true")

    for found in (Settings20.parse(), Settings21.parse()):
        assert (found.hydra_required, found.use_lz4) == (False, True)
