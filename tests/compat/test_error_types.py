"""An error is also of the type that the real release raised, which callers catch."""

import errno
import pickle
from dataclasses import dataclass

import pytest

from bridge.errors import BridgeError
from tests.each_generation import served
from tests.projects import write_project

pytestmark = pytest.mark.usefixtures("folder", "restore_release")


@pytest.mark.parametrize(
    ("release", "name", "arguments", "kind"),
    [
        ("20.12", "dl.MetricAggregationCallback", ("a", None, "median"), NotImplementedError),
        ("22.04", "dl.MetricAggregationCallback", ("a", None, "median"), NotImplementedError),
        ("20.12", "dl.SupervisedRunner", (None, None, 3), NotImplementedError),
        ("20.12", "dl.CriterionCallback", (3,), NotImplementedError),
        ("22.04", "dl.CriterionCallback", (3, "targets", "loss"), NotImplementedError),
        ("22.04", "dl.LRFinder", (1.0, "cubic"), NotImplementedError),
        ("22.04", "contrib.layers.LamaPooling", (4, ["median"]), NotImplementedError),
        ("22.04", "dl.SoftUpdateCallaback", ("a", "b", 0.1, "never"), TypeError),
        ("22.04", "dl.MixupCallback", (3,), AssertionError),
        ("22.04", "utils.load_config", (__file__,), AssertionError),
        ("20.12", "utils.get_activation_fn", ("Smooth",), KeyError),
    ],
)
def test_a_wrong_argument(release, name, arguments, kind):
    with pytest.raises(kind) as caught:
        served(release, name)(*arguments)
    assert isinstance(caught.value, BridgeError)


class Refusal(ValueError):
    def __init__(self, *, width):
        super().__init__(f"too wide: {width}")
        self.width = width


@dataclass(frozen=True)
class Frozen(Exception):
    width: int


def registry_of(release, error):
    """With a class `Head` that raises the error, and the type that callers caught."""

    class Head:
        def __init__(self, width):
            raise error

    if release >= "21.08":
        registry, kind = type(served(release, "registry.REGISTRY"))(), RuntimeError
    else:
        home = {"19": "utils.registry", "20": "registry.registry", "21": "tools.registry"}
        module = home[release[:2]]
        kind = served(release, f"{module}.RegistryException")
        registry = served(release, f"{module}.Registry")(*["head"] * (release < "21"))
    registry.add(Head)
    return registry, kind


@pytest.mark.parametrize("release", ["19.11.1", "20.12", "21.07", "21.12", "22.04"])
def test_a_failed_build_is_caught_as_the_registrys_error_and_as_itself(release):
    missing = FileNotFoundError(errno.ENOENT, "No such file", "weights.pth")
    for error in (Exception("no"), KeyError("a"), RuntimeError("no"), missing, Refusal(width=3)):
        original, text = type(error), str(error)
        registry, kind = registry_of(release, error)
        with pytest.raises(kind) as caught:
            registry.get_instance("Head", width=3)
        assert isinstance(caught.value, original) and str(caught.value) == text
        assert caught.traceback[-1].name == "__init__"
    with pytest.raises(kind, match="Head has no argument `depth`") as caught:
        registry.get_instance("Head", depth=3)
    assert isinstance(caught.value, BridgeError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_error_that_cannot_be_widened_is_the_cause():
    registry, kind = registry_of("20.12", Frozen(3))
    with pytest.raises(kind, match="width=3") as caught:
        registry.get_instance("Head", width=3)
    assert caught.value.__cause__ == Frozen(3)


def test_the_command_shows_a_failed_build_as_the_users_own_error(command):
    done = command("fit", *write_project("Net.__init__ = lambda self: {}['width']"))
    assert done.returncode == 1 and done.stderr.count("Traceback") == 1
    assert "in <lambda>" in done.stderr and done.stderr.endswith("\nKeyError: 'width'\n")
