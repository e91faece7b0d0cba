"""The functions of `mmengine.model.utils`, without mmengine, and a collate function that pads."""

from bridge.model_utils.batchnorm import convert_sync_batchnorm, revert_sync_batchnorm
from bridge.model_utils.collate import pad_collate
from bridge.model_utils.merging import merge_dict
from bridge.model_utils.padding import stack_batch
from bridge.model_utils.reach import detect_anomalous_params

__all__ = [
    "convert_sync_batchnorm",
    "detect_anomalous_params",
    "merge_dict",
    "pad_collate",
    "revert_sync_batchnorm",
    "stack_batch",
]
