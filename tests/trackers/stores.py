"""Reading back what W&B and MLflow have stored."""

import json
import struct
from collections import defaultdict
from pathlib import Path

_BLOCK, _FILE_HEADER, _CHUNK_HEADER = 32768, 7, 7
_ENDS_A_RECORD = (1, 4)


def wandb_records(folder, kind):
    """The records of one kind in the only run below a folder. Its file is a LevelDB log."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = Path(folder).glob("**/run-*.wandb")
    data, at, pending, records = file.read_bytes(), _FILE_HEADER, b"", []
    while at + _CHUNK_HEADER <= len(data):
        if (left := _BLOCK - at % _BLOCK) < _CHUNK_HEADER:
            at += left
            continue
        _, length, part = struct.unpack_from("<IHB", data, at)
        at += _CHUNK_HEADER + length
        pending += data[at - length : at]
        if part in _ENDS_A_RECORD:
            records.append(Record.FromString(pending))
            pending = b""
    return [getattr(it, kind) for it in records if it.HasField(kind)]


def wandb_curves(folder):
    """{name: {step: value}}"""
    curves = defaultdict(dict)
    for row in wandb_records(folder, "history"):
        values = {it.key or ".".join(it.nested_key): json.loads(it.value_json) for it in row.item}
        for name in values.keys() - {"_step", "_runtime", "_timestamp"}:
            curves[name][row.step.num] = values[name]
    return dict(curves)


def mlflow_runs(experiment):
    """{run name: run}"""
    import mlflow

    runs = mlflow.search_runs(experiment_names=[experiment], output_format="list")
    return {run.info.run_name: run for run in runs}


def mlflow_curves(run):
    """{name: {step: value}}"""
    from mlflow import MlflowClient

    history = MlflowClient().get_metric_history
    return {
        name: {it.step: it.value for it in history(run.info.run_id, name)}
        for name in run.data.metrics
    }
