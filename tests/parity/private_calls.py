"""Which methods of a release's classes call their private ones. Recorded by `surface.py`."""

import ast
from collections import defaultdict

ANYONE = "*"


def is_private(name):
    return name[:1] == "_" != name[1:2]


class PrivateCalls:
    def __init__(self, release, statements):
        self._release, self._classes, self._aliases = release, {}, {}
        trees = {key: it for key, it in release.trees.items() if not key.startswith("catalyst.rl")}
        for module, tree in trees.items():
            for node in statements(tree.body):
                if isinstance(node, ast.ClassDef):
                    self._classes[module, node.name] = node
                elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
                    self._aliases[module, ast.unparse(node.targets[0])] = node.value
        # `Class._method` names one definition, so an override is not called.
        unbound = {"self", "cls", "super()", *(name for _, name in self._classes)}
        nodes = (node for tree in trees.values() for node in ast.walk(tree))
        self._called_from_outside = {
            it.func.attr
            for it in nodes
            if isinstance(it, ast.Call) and isinstance(it.func, ast.Attribute)
            if ast.unparse(it.func.value) not in unbound
        }

    def rows(self):
        """(class, method, its callers), for private methods and for what leads to them."""
        for key in [*self._classes, *self._aliases]:
            callers = self._callers(self._lineage(key))
            waiting, seen = list(filter(is_private, callers)), {ANYONE}
            while waiting:
                if (method := waiting.pop()) not in seen and callers.get(method):
                    seen.add(method)
                    waiting += callers[method]
                    if is_private(method) or ANYONE not in callers[method]:
                        yield key[1], method, callers[method]

    def _origin(self, module, node):
        names = self._release.names
        if isinstance(node, ast.Attribute):
            owner = self._origin(module, node.value)
            return owner and names.get(owner[0], {}).get(node.attr)
        return names[module].get(getattr(node, "id", None))

    def _lineage(self, key):
        """A class and its bases, each before its own bases."""
        if key in self._classes:
            own, bases = [self._classes[key]], self._classes[key].bases
        else:
            own, bases = [], [self._aliases[key]] if key in self._aliases else []
        origins = {it: self._origin(key[0], it) for it in bases}
        for node, origin in origins.items():
            if origin == key:  # `class Runner(Runner)`
                imports = (it for it in self._release.trees[key[0]].body if hasattr(it, "level"))
                found = (self._release.imported(key[0], it).get(key[1]) for it in imports)
                origins[node] = next(filter(None, found), None)
        above = [it for origin in origins.values() if origin for it in self._lineage(origin)]
        return own + list(dict.fromkeys(reversed(above)))[::-1]

    def _callers(self, lineage):
        bodies = defaultdict(list)
        for function in (it for node in lineage for it in node.body):
            if isinstance(function, ast.FunctionDef):
                earlier = bodies[function.name]
                if not earlier or function.name in _attributes_in(earlier[-1]):
                    earlier.append(function)
        callers = {name: set() for name in bodies}
        hidden = set()
        for caller, functions in bodies.items():
            for node in (it for function in functions for it in ast.walk(function)):
                name = _own_attribute(node)
                if name in callers and name != caller:
                    is_assigned = isinstance(getattr(node, "ctx", None), ast.Store)
                    hidden.add(name) if is_assigned else callers[name].add(caller)
        for name, found in callers.items():
            is_entry = not is_private(name) and (not found or name.startswith(("on_", "__")))
            if is_entry or name in self._called_from_outside:
                callers[name] = {ANYONE}
        return {
            name: it for name, it in callers.items() if not (name in hidden and is_private(name))
        }


def _attributes_in(function):
    return {it.attr for it in ast.walk(function) if isinstance(it, ast.Attribute)}


def _own_attribute(node):
    """Of `self.name`, or of a text that `getattr` may be given."""
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in ("self", "cls"):
        return node.attr
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_text and is_private(node.value) else None
