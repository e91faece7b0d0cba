"""Runs a table of tests/parity with `catalyst` made of vendored modules, and without bridge.

python served_from_copies.py RELEASE TABLE..., in a folder that has `homes.yaml` and its package.
"""

import importlib
import importlib.machinery
import pkgutil
import sys
from types import ModuleType

import yaml

release, *tables = sys.argv[1:]
with open("homes.yaml") as file:
    MODULES = yaml.load(file, yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader)


class Served(ModuleType):
    def __getattr__(self, name):
        homes = MODULES[self.__name__]
        if name == "__version__":
            return release
        if name.endswith("Runner") or name == "Settings":
            print("needs bridge")
            sys.exit()
        if name in homes:
            return pkgutil.resolve_name(homes[name])
        if f"{self.__name__}.{name}" in MODULES:
            return importlib.import_module(f"{self.__name__}.{name}")
        raise AttributeError(name)

    def __setattr__(self, name, value):
        if name not in MODULES[self.__name__]:  # a submodule hides no function
            super().__setattr__(name, value)


class Finder:
    def find_spec(self, name, *_):
        is_served = name in MODULES
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if is_served else None

    def create_module(self, spec):
        return Served(spec.name)

    def exec_module(self, module): ...


sys.modules["bridge"] = None
sys.meta_path.insert(0, Finder())
sys.path.insert(0, ".")
for table in tables:
    importlib.import_module(table)
