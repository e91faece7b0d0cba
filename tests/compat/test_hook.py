import importlib
import sys
from pathlib import Path

import pytest

import bridge
from bridge import releases
from bridge.errors import BridgeError, UnsupportedError
from bridge.releases.names import Provided, table_of

GENERATIONS = releases.GENERATIONS


@pytest.mark.parametrize("generation", GENERATIONS)
def test_every_name_of_every_module_resolves(generation):
    table = table_of(generation)
    for path in table.modules:
        module = importlib.import_module(
            path.replace("catalyst", f"bridge.compat.v{generation}", 1)
        )
        missing = [name for name in table.names(path) if not hasattr(module, name)]
        assert not missing, path


@pytest.mark.parametrize("generation", GENERATIONS)
def test_every_entry_serves_a_name_that_catalyst_had(generation):
    table = table_of(generation)
    origins = {origin for path in table.modules for origin in table.names(path).values()}
    bounds = [it for it in releases.RELEASES if it.numbers in table.until]
    served = [*bounds, releases.REFERENCES[generation], *releases.RELEASES[-1:]]
    used = {table.serve(origin, it) for origin in origins if origin.name for it in served}
    assert not {it for it in table.entries.values() if isinstance(it, Provided)} - used


def test_a_name_is_one_object_by_all_its_paths():
    bridge.install("19.11")
    from catalyst.dl import Callback, registry
    from catalyst.dl.core.callback import Callback as ByItsModule

    from bridge.compat.v19 import dl

    assert Callback is ByItsModule is dl.Callback
    assert registry.Callback is not Callback


def test_a_submodule_does_not_hide_the_function_of_its_name():
    bridge.install("19.11")
    importlib.import_module("catalyst.dl.utils.criterion.dice")
    from catalyst.dl.utils import criterion

    assert callable(criterion.dice)


def test_install_switches_the_release():
    for spelling, name in (("19.11.1", "19.11.1"), ("22.4", "22.04")):
        bridge.install(spelling)
        assert importlib.import_module("catalyst").__version__ == name


def test_a_name_that_catalyst_never_had_fails_to_import():
    bridge.install("22.04")
    with pytest.raises(ImportError):
        from catalyst.dl import RunnerState  # noqa: F401
    with pytest.raises(ModuleNotFoundError):
        import catalyst.nonsense  # noqa: F401


def test_a_name_left_out_imports_and_says_what_to_use():
    from bridge.compat.v22.engines.torch import DistributedXLAEngine

    class Mine(DistributedXLAEngine): ...

    with pytest.raises(UnsupportedError, match="use GPUEngine"):
        Mine()


def test_the_real_package_is_not_mixed_with_ours(folder, python):
    Path("catalyst.py").touch()
    Path("both.py").write_text("import catalyst, bridge\nbridge.install('22')")
    assert "already imported" in python.run([sys.executable, "both.py"], folder).stderr


def test_importing_names_draws_no_random_number(folder, python):
    Path("draws.py").write_text("""
import random, numpy, torch, bridge
states = lambda: (random.getstate(), numpy.random.get_state()[2], torch.get_rng_state().tolist())
before = states()
bridge.install("22")
from catalyst.dl import *
assert states() == before
""")
    assert python.run([sys.executable, "draws.py"], folder).returncode == 0


@pytest.mark.parametrize("spelling", ["22.4", "22.04", "v22.04", "22.4.0", "22"])
def test_any_spelling_of_a_release(spelling):
    assert releases.find(spelling).name == "22.04"


@pytest.mark.parametrize("spelling", ["", "22.40", "latest", "22.4.x", "2022.4"])
def test_an_unknown_release_is_refused(spelling):
    with pytest.raises(BridgeError, match="not a release"):
        bridge.install(spelling)


def test_a_packages_own_submodule_wins_and_what_it_passes_on_is_served():
    from multiprocessing.pool import Pool

    from torch import nn

    from bridge.compat.v19 import dl, utils

    assert dl.utils.torch._Model is dl.utils.torch._Criterion is nn.Module
    assert utils.Pool is dl.utils.Pool is Pool
