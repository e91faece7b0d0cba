"""With this folder on PYTHONPATH, these variables reach a process and its children."""

import os

if os.environ.get("PRETEND_GPUS"):
    import pretend_cuda

    pretend_cuda.install(int(os.environ["PRETEND_GPUS"]))

if os.environ.get("DEVICE_LOG"):
    import device_log

    device_log.start(os.environ["DEVICE_LOG"])
