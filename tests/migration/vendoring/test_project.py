import json
import sys
from textwrap import dedent

import pytest

from bridge import releases
from bridge.migration.code import CompatUse
from bridge.migration.vendoring import added_requirements, remaining_uses, vendor

RELEASE = releases.find("20.12")
V20 = "bridge.compat.v20"


def encoded(files):
    return {name: dedent(text).lstrip("\n").encode() for name, text in files.items()}


def vendored(files, release=RELEASE):
    return {name: text.decode() for name, text in vendor(encoded(files), release, "lit").items()}


@pytest.fixture
def run(python, folder):
    """What `main.py` prints once it is vendored, where bridge cannot be imported."""

    def run(main, release):
        blocked = "import sys\nsys.modules['bridge'] = None\n"
        for name, text in vendored({"main.py": main}, releases.find(release)).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(blocked + text if name == "main.py" else text)
        done = python.run([sys.executable, "main.py"], folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_a_project_gets_only_what_it_uses_and_loses_its_install():
    main = f"""
        import bridge
        bridge.install("20.12")  # the release
        from {V20} import utils
        from {V20}.contrib.nn import Adam, Flatten
        utils.set_global_seed(1)  # as before
        print(Adam, Flatten)
        """

    files = vendored({"main.py": main})

    assert files["main.py"] == dedent("""\
        from lit.helpers import set_global_seed
        from torch.optim import Adam
        from lit.layers import Flatten
        set_global_seed(1)  # as before
        print(Adam, Flatten)
        """)
    assert files["lit/layers.py"] == dedent('''\
        # From catalyst-lightning-bridge, under the Apache License 2.0.
        """Layers and small networks."""

        from torch import Tensor, nn


        class Flatten(nn.Module):
            """Flattens each sample to a row. Unlike torch's, it turns a vector into a column."""

            def forward(self, x: Tensor) -> Tensor:
                return x.reshape(x.size(0), -1)
        ''')
    assert sorted(files) == ["lit/__init__.py", "lit/helpers.py", "lit/layers.py", "main.py"]
    assert remaining_uses(encoded(files), RELEASE) == []
    assert added_requirements(encoded(files)) == ["numpy", "torch"]
    assert vendored(files) == files == vendored({"main.py": main})


def test_paths_in_yaml_in_strings_and_into_bridge_itself_move():
    files = vendored(
        {
            "a.yaml": f"# {V20}.dl\nloss: {{class_path: '{V20}.metrics.dice'}}  # é\r\n",
            "b.py": f"path = '{V20}.metrics.dice'\nfile = 'catalyst.txt'\n",
            "c.py": "from bridge import model_utils\nmodel_utils.stack_batch([])\n",
            "lit/metrics.py": "# the project's own\n",
        }
    )

    assert files["a.yaml"] == f"# {V20}.dl\nloss: {{class_path: 'lit.more_metrics.dice'}}  # é\r\n"
    assert files["b.py"] == "path = 'lit.more_metrics.dice'\nfile = 'catalyst.txt'\n"
    assert files["c.py"] == "from lit.helpers import stack_batch\nstack_batch([])\n"
    assert files["lit/metrics.py"] == "# the project's own\n"


def test_a_notebook_is_vendored_and_its_magics_are_searched():
    cells = [f"from {V20} import utils", "utils.get_device()", "!ls\n!catalyst-dl run -C a.yml"]
    document = {"cells": [{"cell_type": "code", "source": code} for code in cells]}

    files = vendor({"a.ipynb": json.dumps(document).encode()}, RELEASE, "lit")

    sources = [cell["source"] for cell in json.loads(files["a.ipynb"])["cells"]]
    assert sources[:2] == [["from lit.helpers import get_device"], ["get_device()"]]
    assert remaining_uses(files, RELEASE) == [
        CompatUse("a.ipynb", 2, "!catalyst-dl run -C a.yml", cell=3)
    ]


@pytest.mark.parametrize(
    ("file", "text", "line", "name"),
    [
        ("a.py", f"from {V20} import utils\ngetattr(utils, name)\n", 2, "utils"),
        ("a.py", f"from {V20}.settings import SETTINGS\n\nSETTINGS.x\n", 3, "settings.SETTINGS"),
        ("a.py", f"import importlib\nimportlib.import_module('{V20}')\n", 2, "catalyst"),
        ("a.py", "from bridge.runtime.host import Host\nHost\n", 2, "bridge.runtime.host.Host"),
        ("a.py", f"from {V20} import dl\ndef f(a: 'dl.IRunner'): ...\n", 2, "dl.IRunner"),
        (
            "a.py",
            f"from {V20}.contrib import models\nmodels.BertClassifier\n",
            2,
            "contrib.models.BertClassifier",
        ),
        ("a.yml", f"a: 1\nb: [{V20}.dl.Experiment]\n", 2, "dl.Experiment"),
    ],
)
def test_what_cannot_be_copied_stays_with_its_release_and_is_listed(file, text, line, name):
    main = "import bridge\nbridge.install('20.12')\n"

    files = vendored({file: text, "main.py": main})

    assert files == {file: text, "main.py": main}
    assert set(remaining_uses(encoded(files), RELEASE)) >= {CompatUse(file, line, name)}


def test_an_old_config_among_the_data_holds_nothing_back():
    old = {"src/old.yml": "runner:\n  _target_: catalyst.dl.SupervisedRunner\n"}

    files = vendored(old | {"a.py": f"from {V20} import utils\nutils.get_device()\n"})

    assert files["src/old.yml"] == old["src/old.yml"]
    assert remaining_uses(encoded(files), RELEASE) == []


def test_a_bare_install_keeps_a_project_from_being_called_free():
    files = encoded({"main.py": "import bridge\nbridge.install('20.12')\n"})

    assert remaining_uses(files, RELEASE) == [CompatUse("main.py", 2, "bridge.install")]


@pytest.mark.parametrize(
    "loop",
    [
        {"a.py": f"from {V20} import dl\ndl.SupervisedRunner()\n"},
        {"a.yaml": "class_path: bridge.compat.hosting.HostedModule\n"},
    ],
)
def test_a_project_on_bridges_loop_keeps_the_classes_that_the_loop_knows(loop):
    files = loop | {"b.yaml": f"class_path: {V20}.contrib.nn.OneCycleLRWithWarmup\n"}

    assert vendored(files) == files


@pytest.mark.parametrize(("layer", "is_copied"), [("Tanh", True), ("RMSNorm", False)])
def test_a_net_is_not_copied_if_a_layers_name_would_then_mean_torchs(layer, is_copied):
    main = f"from {V20}.contrib.models import SequentialNet\nSequentialNet([], norm_fn='{layer}')\n"

    assert ("lit/layers.py" in vendored({"main.py": main})) == is_copied


@pytest.mark.parametrize(("release", "generation"), [("19.11.1", 19), ("20.12", 20), ("22.4", 22)])
def test_checkpoints_and_configs_are_written_and_read_without_bridge(run, release, generation):
    arguments = "'logs/best.pth'" if generation == 22 else "'logs', 'one', is_best=True"
    load = "load_ordered_yaml(open('a.yml'))" if generation == 19 else "load_config('a.yml', True)"
    main = f"""
        import numpy, torch
        from bridge.compat.v{generation} import utils
        first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
        content = utils.pack_checkpoint(torch.nn.DataParallel(first), score=numpy.float64(0.5))
        utils.save_checkpoint(content, {arguments})
        content = utils.load_checkpoint('logs/best.pth')
        utils.unpack_checkpoint(content, model=second)
        open('a.yml', 'w').write('rate: 1e-3')
        print(content['score'], torch.equal(first.weight, second.weight), utils.{load}['rate'])
        """

    assert run(main, release) == "0.5 True 0.001\n"


def test_an_error_is_pythons_own_and_a_kept_quirk_still_warns(run):
    main = """
        import warnings, torch
        from bridge.compat.v22 import contrib, metrics
        warnings.simplefilter('error')
        for fail in (
            lambda: metrics.AdditiveMetric(mode='jax'),
            lambda: contrib.losses.RSquareLoss()(torch.ones(2), torch.ones(2)),
        ):
            try:
                fail()
            except (ValueError, UserWarning) as error:
                print(type(error).__name__, error)
        """

    assert run(main, "22.4").splitlines() == [
        "ValueError AdditiveMetric has no mode `jax`; choose from ['numpy', 'torch']",
        "UserWarning RSquareLoss is, as in Catalyst, R² itself: to train on it, negate it.",
    ]
