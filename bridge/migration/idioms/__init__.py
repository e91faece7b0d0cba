"""Rewrites the user's own runner, callbacks and experiment as plain Lightning, where that is safe.

`choosing` tries a rule on each class: `steps` for a runner; `metrics`, `watchers` and `helpers` for
a callback; `experiments`. A rule raises `UnfitError` at anything that it does not understand.
"""

from bridge.migration.idioms.choosing import Idioms, with_idioms

__all__ = ["Idioms", "with_idioms"]
