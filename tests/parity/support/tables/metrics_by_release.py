"""Both tables of metrics by release, in one process."""

import runpy

runpy.run_module("tables.metric_functions_by_release")
runpy.run_module("tables.metric_callbacks_by_release")
