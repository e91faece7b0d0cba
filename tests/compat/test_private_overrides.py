"""An override of a private method that its release called is called, or refused by name."""

import ast
from pathlib import Path

import pytest
import torch

import bridge
from bridge import releases
from bridge.base.introspection import is_ours
from bridge.base.overrides import NEVER_CALLED
from bridge.errors import BridgeError, UnsupportedError
from bridge.releases.calls import callers_in
from bridge.releases.names import table_of
from bridge.releases.serving import resolve
from bridge.settings import run_settings
from tests.each_generation import served
from tests.parts import training
from tests.projects import write_project


@pytest.fixture(autouse=True)
def uninstall(folder, monkeypatch):
    monkeypatch.setattr(run_settings, "release", None)


def test_an_override_that_calls_super_is_called():
    calls = []

    class Noting(served("22.04", "dl.BatchTransformCallback")):
        def _handle_value(self, runner):
            calls.append(super()._handle_value(runner) or runner.batch["scores"].max() <= 1)

        def _handle_key_value(self, runner):
            calls.append(super()._handle_key_value(runner))

    callbacks = [
        Noting(torch.sigmoid, "on_batch_end", "logits", "scores"),
        Noting(dict, "on_batch_end"),
    ]
    served("22.04", "dl.SupervisedRunner")().train(**training(), callbacks=callbacks)
    assert calls == [True, None] * 7


@pytest.mark.parametrize("release", ["21.04", "21.12", "22.04"])
def test_the_transform_gives_a_value_for_each_output_key(release):
    class Own(served(release, "dl.BatchTransformCallback")):
        def _handle_value(self, runner):
            (runner.batch["negative"],) = self.transform(runner.batch["logits"])

    runner = served(release, "dl.SupervisedRunner")()
    runner.train(**training(), callbacks=[Own(torch.neg, "on_batch_end", "logits", "negative")])
    assert torch.equal(runner.batch["negative"], -runner.batch["logits"])


@pytest.mark.parametrize(("release", "total"), [("21.07", 1), ("21.08", 2), ("22.04", 2)])
def test_the_method_of_the_release_is_called_and_no_other(release, total):
    class Own(served(release, "dl.MetricAggregationCallback")):
        def _preprocess(self, metrics):
            return [1]

        def _get_metrics_list(self, metrics):
            return [2]

    runner = served(release, "dl.SupervisedRunner")()
    runner.train(**training(), callbacks=[Own("total", "loss", "sum")])
    assert runner.batch_metrics["total"] == total


@pytest.mark.parametrize(
    ("release", "name", "method"),
    [
        ("19.11.6", "utils.tensorboard.SummaryReader", "_decode_events"),
        ("20.12", "dl.OptimizerCallback", "_optimizer_step_tpu"),
        ("21.12", "runners.hydra.HydraRunner", "_get_sampler_from_params"),
        ("20.12", "contrib.nn.AdamP", "_projection"),
        ("20.07", "dl.SupervisedRunner", "_freeze"),
        ("21.12", "metrics.DiceMetric", "_check_parameters"),
        ("22.04", "dl.CSVLogger", "_make_header"),
    ],
)
def test_one_that_is_not_called_is_refused_as_it_is_made(release, name, method):
    def override(self):
        return getattr(super(), method)()

    mixin = type("Mixin", (), {method: override})
    kind = type("Own", (mixin, served(release, name)), {})
    with pytest.raises(UnsupportedError, match=rf"py:\d+: Own overrides `{method}`, .*{release}"):
        kind()


def test_so_is_one_that_is_assigned():
    logger = served("22.04", "dl.CSVLogger")("logs")
    logger._make_header = lambda *_: None
    with pytest.raises(UnsupportedError, match="`_make_header`"):
        served("22.04", "dl.SupervisedRunner")().train(**training(), loggers={"csv": logger})


def test_a_later_stage_is_refused_before_the_first_trains():
    source = """
from catalyst.contrib.callbacks.knn import KNNMetricCallback
@registry.Callback
class Own(KNNMetricCallback):
    def _knn(self): ...
"""
    own = {"callback": "Own"}
    configs = write_project(source, {"stages": {"later": {"callbacks_params": {"own": own}}}})
    with pytest.raises(BridgeError, match="Own overrides `_knn`"):
        bridge.fit(*configs, catalyst="20.01.1")
    assert not list(Path().rglob("*.pth"))


def test_a_method_that_this_release_never_called_is_left_alone():
    type("Own", (served("20.06", "dl.OptimizerCallback"),), {"_optimizer_step_tpu": id})()
    type("Own", (served("22.04", "dl.Callback"),), {"_make_header": id})(order=1)


def test_so_is_a_helper_of_methods_that_replace_its_callers():
    class Header(served("22.04", "dl.CSVLogger")):
        def _make_header(self): ...

    class Extending(Header):
        def log_metrics(self, *args, **kwargs):
            super().log_metrics(*args, **kwargs)

    class Replacing(Header):
        def log_metrics(self, *args, **kwargs):
            self._make_header()

    assert Replacing("logs").logdir == "logs"
    with pytest.raises(UnsupportedError, match="Extending overrides `_make_header`"):
        Extending("logs")


def test_whatever_bridge_defines_it_calls():
    """Or its overrides would be neither called nor refused."""
    root = Path(bridge.__file__).parent
    files = (it for it in root.rglob("*.py") if it.name != "overrides.py")
    nodes = [node for it in files for node in ast.walk(ast.parse(it.read_bytes()))]
    used = {getattr(it, "attr", None) or str(getattr(it, "value", "")) for it in nodes}
    by_computed_name = ("_process_input_", "_process_output_", "_get_scheduler", "_get_criterion")
    idle = set()
    for release in releases.RELEASES:
        table = table_of(release.generation)
        for origin in {it for path in table.modules for it in table.names(path).values()}:
            names = {it for it in callers_in(release, origin.name) if it[0] == "_"} - used
            lineage = getattr(resolve(release, origin), "__mro__", ()) if names else ()
            for base in filter(is_ours, lineage):
                idle |= (names & vars(base).keys()) - NEVER_CALLED.get(base.__name__, set())
    assert {it for it in idle if not it.startswith(by_computed_name)} == set()
