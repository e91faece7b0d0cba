import pytest

HEAD = "import numpy as np, torch; from catalyst import dl\n"


def subclass(base, method):
    return f"class Mine(dl.{base}):\n    def {method}(self, it): ..."


FAULTS = [
    ("22.04", "from catalyst.dl import RunnerState", "2 error unknown-name", "--catalyst"),
    ("22.04", "from catalyst.utils import Runner", "2 error unknown-name", "from `catalyst.dl`"),
    ("22.04", "import catalyst.calbacks", "2 error unknown-name", "`callbacks`"),
    ("22.04", "def f(dl): ...\ndl.Runer()", "3 error unknown-name", "`Runner`"),
    ("22.04", "if np.pi:\n    dl.Runer()", "3 warning unknown-name", "`Runner`"),
    ("20.12", "from catalyst.contrib.models.cv import MobileUnet", "2 warning left-out", ""),
    ("20.12", "import catalyst.contrib.models.cv as m\nm.MobileUnet()", "3 error left-out", ""),
    ("22.04", "dl.AUCCallback(\noutput_key='a')", "3 error unknown-argument", "`target_key`"),
    ("22.04", "dl.AccuracyCallback(topk_args=[1])", "2 error unknown-argument", "write `topk`"),
    ("21.12", "r = dl.Runner()\nr.train(num_epoch=1)", "3 error unknown-argument", "`num_epochs`"),
    ("19.11.1", subclass("SupervisedRunner", "_run_loader"), "3 error override", "callback"),
    ("21.12", subclass("Runner", "_run_epoch"), "3 error override", "callback"),
    ("22.04", subclass("Runner", "_run_experiment"), "3 error override", "callback"),
    ("21.12", subclass("Runner", "_handle_batch"), "3 warning override", "`handle_batch`"),
    ("20.12", subclass("Runner", "_batch2device"), "3 warning override", "`_handle_device`"),
    ("22.04", subclass("Callback", "on_stage_end"), "3 warning override", "`on_experiment_end`"),
    ("22.04", subclass("Callback", "on_epoch_begin"), "3 warning override", "`on_epoch_start`"),
    ("20.12", subclass("OptimizerCallback", "_optimizer_step_amp"), "3 error override", ""),
    ("20.04.1", "dl.OptimizerCallback(accumulation_steps=1)\ndl.MixupCallback()",
     "3 warning kept-quirk", "mix the loss"),
    ("22.04", "dl.Runner().train(loaders={}, resume='a.pth')",
     "2 warning changed-result", "remove"),
    ("22.04", "np.in1d([1], [1])", "2 error dependency", "numpy==1.26.4"),
    ("22.04", "from apex import amp", "2 error dependency", "--trainer.precision"),
    ("22.04", "def f():\n    import apex", "3 warning dependency", "--trainer.precision"),
    ("22.04", "dl.AccuracyCallback('a')", "2 error missing-argument", "add `target_key`"),
    ("22.04", "dl.Runner().train({})", "2 error unknown-argument", "all by name"),
    ("20.12", "class Mine(dl.Callback): ...\nMine()", "3 error missing-argument", "`order`"),
    ("22.04", subclass("AUCCallback", "__init__").replace("...", "super().__init__(it)"),
     "3 error missing-argument", "`target_key`"),
    ("20.12", "from catalyst.contrib.nn import Adam\nAdam([], rate=1)",
     "3 error unknown-argument", "lr"),
    ("22.04", "class Net(torch.nn.Linear): ...\nNet(2)",
     "3 error missing-argument", "out_features"),
    ("22.04", "def load(path): ...\nload(pth=1)", "3 error unknown-argument", "`path`"),
    ("22.04", "pd.DataFrame()", "2 error unknown-name", "import or define"),
    ("22.04", "from albumentations import *\nCutout()", "3 error dependency", "==1.3.1"),
    ("22.04", "from albumentations import *\nResize(3)", "3 error missing-argument", "`width`"),
    ("22.04", "try:\n    import apex\nexcept ImportError:\n    raise ImportError('get it')",
     "3 error dependency", "--trainer.precision"),
    ("22.04", "torch.cuda.set_device(99)", "2 error device", "write"),
    ("22.04", "def unused():\n    np.in1d(1, 1)\nprint()", "3 warning dependency", "1.26.4"),
    ("22.04", "def used():\n    np.in1d(1, 1)\nprint(globals())", "3 error dependency", "1.26.4"),
    ("22.04", "torch.load('a.pth')", "2 warning dependency", "weights_only"),
]  # fmt: skip

LOOKALIKES = [
    ("22.04", "np.zeros(1, np.float), np.NaN\nfrom collections import Mapping"),
    ("22.04", "torch.optim.lr_scheduler.StepLR(..., 1, verbose=True)"),
    ("22.04", "torch.optim.lr_scheduler.StepLR(..., 1, 0.1, -1, True)"),
    ("22.04", "def f(dl):\n    return dl.dataset, [np.float for np in dl]"),
    ("22.04", "dl = object()\ndl.dataset"),
    ("22.04", "'dl.Nothing np.float'  # dl.Nothing"),
    ("22.04", "from .catalyst import Nothing\nfrom catalyst_extras import Other"),
    ("22.04", "try:\n    from catalyst.dl import State\nexcept ImportError:\n    State = None"),
    ("22.04", "import catalyst\nprint(catalyst.__version__.split('.'), dl.Runner.train)"),
    ("22.04", "model = torch.nn.Tanh()\nmodel.train(mode=True)"),
    ("22.04", subclass("Runner", "train") + "\nMine().train(it=1)"),
    ("22.04", "class Loop:\n    def _run_epoch(self): ..."),
    ("22.04", subclass("Callback", "_run_loader")),
    ("22.04", subclass("Callback", "on_new_best")),
    ("21.12", subclass("Runner", "_run_experiment")),
    ("21.12", subclass("Runner", "_handle_batch") + "\n    handle_batch = _handle_batch"),
    ("21.12", "from catalyst.data.sampler import BalanceClassSampler"),
    ("20.12", subclass("Runner", "_handle_batch")),
    ("20.12", "from catalyst.contrib.nn import Adam, CrossEntropyLoss, Linear"),
    ("20.12", "dl.CriterionCallback(anything=1), dl.OptimizerCallback(accumulation_steps=1)"),
    ("20.07", "dl.EarlyStoppingCallback(3)"),
    ("22.04", "dl.Runner().train(loaders={}, resume=None)"),
    ("22.04", "dl.Runner().train(loaders={}, valid_metric='a', minimize_valid_metric=True)"),
    ("22.04", "np.float32, np.int_, np.bool_, torch.float, torch.int"),
    ("22.04", "dl.AccuracyCallback(**{}), dl.AccuracyCallback(*'ab')"),
    ("19.11.1", "class Mine(dl.Callback): ...\nMine()"),
    ("22.04", "import functools\n@functools.cache\ndef load(path): ...\nload()"),
    ("22.04", "class Mine(dl.Callback):\n    def __init__(self): ...\nMine()"),
    ("22.04", "try:\n    pass\nexcept OSError as error:\n    print(error, __file__)"),
    ("22.04", "from math import *\nfrom os.path import *\nfloor(pi), join('a')"),
    ("22.04", "np.float = float\nnp.float"),
    ("22.04", "torch.load('a', weights_only=False), np.load('a'), torch.jit.load('a')"),
    ("22.04", "dict(verbose=True)\nfrom .apex import amp"),
]


@pytest.mark.parametrize(("release", "code", "expected", "fix"), FAULTS)
def test_a_fault_is_reported_with_its_line_and_fix(check, release, code, expected, fix):
    outcome = check({"a.py": HEAD + code}, release)
    assert outcome.brief == [f"a.py:{expected}"]
    assert fix in outcome.findings[0]["fix"]
    assert outcome.status == int("error" in expected)


@pytest.mark.parametrize(("release", "code"), LOOKALIKES)
def test_a_lookalike_is_left_alone(check, release, code):
    own = dict.fromkeys(["apex.py", "catalyst_extras.py"], "amp = Other = None")
    own |= {"catalyst.py": "Nothing = None"} if ".catalyst" in code else {}
    assert check({"a.py": HEAD + code, **own}, release).brief == []


@pytest.mark.parametrize(("release", "is_met"), [("19.11.1", 1), ("20.04.1", 1), ("20.04.2", 0)])
def test_a_quirk_is_reported_only_for_the_releases_that_had_it(check, release, is_met):
    outcome = check({"a.py": HEAD + "dl.OptimizerCallback(accumulation_steps=4)"}, release)
    assert sum("N - 1" in it["cause"] for it in outcome.findings) == is_met


def test_an_override_is_found_through_the_projects_own_base_class(check):
    mine = "from base import Base\nclass Mine(Base):\n    def _run_loader(self): ..."
    outcome = check({"base.py": HEAD + "class Base(dl.Runner): ...", "mine.py": mine}, "21.12")
    assert outcome.brief == ["mine.py:3 error override"]


@pytest.mark.parametrize(
    ("use", "severity"), [("print({})", "error"), ("OLD = {} < '21'", "warning")]
)
def test_only_code_that_branches_on_the_release_is_excused(check, use, severity):
    code = f"{HEAD}import catalyst\n{use.format('catalyst.__version__')}\ndl.State"
    assert check({"a.py": code}, "22.04").brief == [f"a.py:4 {severity} unknown-name"]


def test_old_albumentations_transforms_get_their_successors(check):
    outcome = check({"a.py": "import albumentations as A\nA.IAASharpen()\nA.Sharpen()"})
    assert [(it["line"], it["code"]) for it in outcome.findings] == [(2, "dependency")]
    assert "`Sharpen`" in outcome.findings[0]["fix"]
