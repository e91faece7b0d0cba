"""Several ranks that train one run."""

from bridge.runtime.distributed.call_sites import watch_schedulers

watch_schedulers()
