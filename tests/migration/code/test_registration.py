from textwrap import dedent

import pytest

NET = "class Net:\n    pass\n"


@pytest.mark.parametrize(
    ("release", "imports", "add"),
    [
        ("19.11.1", "from catalyst.dl import registry", "registry.Model"),
        ("19.11.1", "from catalyst.contrib.registry import Module as layer", "layer"),
        ("20.12", "from catalyst import registry as r", "r.MODELS.add"),
        ("20.12", "import catalyst.registry", "catalyst.registry.Callback"),
        ("20.12", "from catalyst.registry import *", "Criterion"),
        ("20.12", "from catalyst import registry\nm = registry.MODELS\nadd = m.add", "add"),
        ("21.12", "from catalyst.registry import Registry", "Registry"),
        ("22.04", "from catalyst.registry import REGISTRY", "REGISTRY.add"),
    ],
)
@pytest.mark.parametrize(
    "form", ["@{add}\n{net}", "{net}\n\n{add}(Net)", "{net}Net = {add}(Net)\n"]
)
def test_each_generations_registration_goes(old, release, imports, add, form):
    before = f"{imports}\n\n\n{form.format(add=add, net=NET)}"

    copied = old.rewrites(before, NET, release=release)

    assert (copied.keeps_registration, copied.compat_uses) == (False, [])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("registry.MODELS.add(\n    A,\n    name='a',\n)\n", ""),
        ("registry.MODELS['a'] = A\n", ""),
        ("import torch.nn\nregistry.MODULES.add_from_module(torch.nn, prefix='nn.')\n", ""),
        ("[registry.Model(it) for it in (A, B)]\nlist(map(registry.Model, [A]))\n", ""),
        ("for it in (A, B):\n    if it:\n        registry.Model(it)\n", ""),
        (
            "for it in A:\n    registry.Model(it)\nlast = it\n",
            "for it in A:\n    pass\nlast = it\n",
        ),
        ("for it in A:\n    registry.Model(it)\nx = [it for it in B]\n", "x = [it for it in B]\n"),
        ("try:\n    import timm\n    registry.Model(timm.A)\nexcept ImportError:\n    pass\n", ""),
        (
            "try:\n    import timm\n    registry.Model(timm.A)\n    x = 1\n"
            "except OSError:\n    x = 0\n",
            "try:\n    import timm\n    x = 1\nexcept OSError:\n    x = 0\n",
        ),
        ("if A:\n    registry.Model(A)\nelse:\n    x = 1\n", "if A:\n    pass\nelse:\n    x = 1\n"),
        ("if A:\n    x = 1\nelse:\n    registry.Model(A)\n", "if A:\n    x = 1\n"),
        ("if A:\n    x = 1\nelif B:\n    registry.Model(A)\n", "if A:\n    x = 1\n"),
        ("x = 'é'; registry.Model(A); y = 2\n", "x = 'é'; y = 2\n"),
        ("def setup(): registry.Model(A)\n", "def setup(): pass\n"),
        ("def setup():\n\tregistry.Model(A)\n", "def setup():\n\tpass\n"),
        ("def keep(it):\n    return registry.Model(it)\n", "def keep(it):\n    return it\n"),
        ("C = registry.Model(A if x else B, name='c').y\n", "C = (A if x else B).y\n"),
        ("C = registry.Model(registry.Module(A))\n", "C = A\n"),
        ("@outer\n@registry.Model\n@inner\ndef f(): ...\n", "@outer\n@inner\ndef f(): ...\n"),
        ("@registry.MODELS.late_add\ndef load(r):\n    r.add(A)\n", ""),
        ("def load(r):\n    r.add(A)\nregistry.MODELS.late_add(load)\n", ""),
        (
            "# Ours\nregistry.Model(A)  # the best\nregistry.Model(B)  # noqa\n",
            "# Ours\n# the best\n",
        ),
    ],
)
def test_what_is_left_is_valid_and_means_the_same(old, before, after):
    assert not old.rewrites(f"from catalyst import registry\n{before}", after).keeps_registration


@pytest.mark.parametrize(
    "text",
    [
        "from mmcv import registry\n\n@registry.Model\nclass Net: ...\nregistry.Model(Net)\n",
        "class Registry: ...\nREGISTRY = set()\nREGISTRY.add(Registry())\n",
        "from .catalyst import registry\nimport catalyst_extras\nregistry.Model(int)\n",
        "'''from catalyst import registry'''\n# registry.Model(Net)\nimport os\n",
    ],
)
def test_look_alikes_are_left_alone(old, text):
    old.rewrites(text, text)


def test_a_parameter_that_shadows_the_registry_is_not_the_registry(old):
    function = "def fill(registry):\n    registry.Model(int)\n"

    old.rewrites(f"from catalyst import registry\nregistry.Model(fill)\n{function}", function)


def test_the_registry_is_followed_from_file_to_file(old):
    copied = old.copy(
        {
            "src/__init__.py": "",
            "src/common.py": "from catalyst import registry\n\nadd = registry.Model\nSIZE = 3\n",
            "src/one.py": f"from .common import SIZE, add\n@add\n{NET}",
            "src/two.py": f"from src.common import *\n@registry.Model\n{NET}x = SIZE\n",
        }
    )

    assert copied.files["src/common.py"] == b"SIZE = 3\n"
    assert copied.files["src/one.py"].decode() == f"from .common import SIZE\n{NET}"
    assert copied.files["src/two.py"].decode() == f"from src.common import *\n{NET}x = SIZE\n"


@pytest.mark.parametrize(
    ("other", "asked"),
    [
        ("", True),
        ("from catalyst.registry import MODELS\ndef f(it): return MODELS.get(it)", False),
        ("from catalyst import registry\ndef f(it): return registry.MODULES[it]", False),
        ("from catalyst import registry\ndef f(it): return getattr(registry, it)", False),
        (
            "from catalyst.contrib.models import SequentialNet as S\ndef f(it): return S(**it)",
            False,
        ),
    ],
)
def test_all_registration_stays_where_names_are_looked_up(old, other, asked):
    old.write({"src/other.py": other})
    text = "from {} import registry\n\n@registry.Module\n" + NET

    copied = old.rewrites(
        text.format("catalyst"), text.format("bridge.compat.v20"), keep_registration=asked
    )

    assert copied.keeps_registration


def test_a_model_is_not_registered_for_the_sake_of_a_layer_that_takes_names(old):
    other = "from catalyst.contrib.models.cv import ResnetEncoder as E\ndef f(it): return E(**it)"
    old.write({"src/other.py": other})

    copied = old.rewrites("from catalyst import registry\n\n@registry.Model\n" + NET, NET)

    assert not copied.keeps_registration


def test_a_package_exports_what_it_imported_to_register(old):
    entry = """
        from catalyst.dl import SupervisedRunner as Runner, registry
        from torch.nn import Linear

        from .model import Net

        registry.Model(Net)
        registry.Model(Linear, name="Dense")


        def helper(): ...
        """

    copied = old.copy({"src/__init__.py": entry, "src/model.py": NET}, release="19.11.1")

    assert copied.files["src/__init__.py"].decode() == dedent("""\
        from .model import Net

        __all__ = ["Net", "helper"]


        def helper(): ...
        """)


@pytest.mark.parametrize(
    ("model", "after"),
    [(NET, ""), (f"print('patched')\n{NET}", 'from .model import Net\n\n__all__ = ["Net"]\n')],
)
def test_a_module_drops_such_an_import_unless_it_has_effects(old, model, after):
    old.write({"src/model.py": model})

    old.rewrites(
        "from catalyst import registry\nfrom .model import Net\nregistry.Model(Net)\n", after
    )
