"""Makes `class_args` report its classes, where Catalyst ignored it without `per_class`."""

import sys

import catalyst.callbacks  # noqa: F401
from catalyst.metrics.functional import wrap_class_metric2dict as original


def corrected(metric_fn, per_class=False, class_args=None):
    return original(metric_fn, per_class or bool(class_args), class_args)


for name, module in list(sys.modules.items()):
    if name.startswith("catalyst") and vars(module).get("wrap_class_metric2dict") is original:
        module.wrap_class_metric2dict = corrected
