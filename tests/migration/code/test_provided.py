from textwrap import dedent

import pytest

PROVIDED = {"Callback": "lit.hooks.Callback", "CallbackOrder": "lit.hooks.Order"}
IMPORT = "from lit.hooks import Callback\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from catalyst.dl import Callback\nCallback", f"{IMPORT}Callback"),
        ("from catalyst import dl\nclass A(dl.Callback): ...", f"{IMPORT}class A(Callback): ..."),
        ("import catalyst\ncatalyst.core.callback.Callback()", f"{IMPORT}Callback()"),
        ("from catalyst.core import Callback as C\nC", "from lit.hooks import Callback as C\nC"),
        ("from catalyst.dl import *\nCallback", f"{IMPORT}Callback"),
        (
            "from catalyst import dl\nBase = dl.Callback\nBase()",
            f"{IMPORT}Base = Callback\nBase()",
        ),
        (
            "from catalyst import dl\ndef f(a: 'list[dl.Callback]') -> dl.Callback: ...",
            f"{IMPORT}def f(a: 'list[Callback]') -> Callback: ...",
        ),
        (
            "from catalyst.dl import CallbackOrder\nCallbackOrder.Metric + 1",
            "from lit.hooks import Order as CallbackOrder\nCallbackOrder.Metric + 1",
        ),
        (
            "from catalyst import dl\nclass Callback(dl.Callback): ...",
            "from lit import hooks\nclass Callback(hooks.Callback): ...",
        ),
        (
            "from catalyst import dl\ndef f(Callback, hooks): return dl.Callback",
            "import lit.hooks\ndef f(Callback, hooks): return lit.hooks.Callback",
        ),
        (
            "from catalyst.dl import Callback\nclass Callback(Callback): ...\nCallback()",
            f"{IMPORT}class Callback(Callback): ...\nCallback()",
        ),
        (
            "def f():\n    from catalyst import dl\n    return dl.Callback",
            f"def f():\n    {IMPORT}    return Callback",
        ),
        (
            "from catalyst import dl\nfrom catalyst.dl import Callback\nCallback, dl.Callback",
            f"{IMPORT}Callback, Callback",
        ),
    ],
)
def test_every_way_to_a_provided_class_leads_to_its_new_home(old, before, after):
    copied = old.rewrites(before, after, provided=PROVIDED)

    assert (copied.compat_uses, copied.libraries) == ([], [])


def test_the_way_may_lead_through_another_file(old):
    files = {
        "src/__init__.py": "",
        "src/common.py": "from catalyst import dl\nprint('hello')\nSIZE = 1\n",
        "src/own.py": "from .common import SIZE, dl\nclass A(dl.Callback):\n    size = SIZE\n",
    }

    copied = old.copy(files, provided=PROVIDED)

    assert copied.files["src/common.py"] == b"print('hello')\nSIZE = 1\n"
    assert copied.files["src/own.py"].decode() == dedent("""\
        from lit.hooks import Callback
        from .common import SIZE
        class A(Callback):
            size = SIZE
        """)


def test_a_new_import_hides_nothing_from_a_file_that_takes_all_names(old):
    files = {
        "src/__init__.py": "",
        "src/base.py": "from catalyst import dl\nclass A(dl.Callback): ...\n",
        "src/own.py": "from keras import Callback\nfrom .base import *\nCallback()\n",
    }

    copied = old.copy(files, provided=PROVIDED)

    assert copied.files["src/base.py"] == b"from lit import hooks\nclass A(hooks.Callback): ...\n"


@pytest.mark.parametrize(
    "text",
    [
        "from {} import registry\nadd = [registry.Callback]\n",
        "from {} import dl\ndl.Callback = object\ndl.Callback()\n",
        "if a:\n    from {} import dl\nelse:\n    import own as dl\ndl.Callback()\n",
    ],
)
def test_what_may_be_something_else_stays(old, text):
    before, after = text.format("catalyst"), text.format("bridge.compat.v20")

    assert old.rewrites(before, after, provided=PROVIDED).compat_uses


def test_odd_spacing_survives_a_rewrite_elsewhere(old):
    rest = "try :\n\tx = ( 1 , )\nexcept OSError :\n\tpass\n\n\x0cy  =  2 # z\n"

    old.rewrites(f"import catalyst\n{rest}".encode(), rest)
