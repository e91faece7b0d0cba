import probe
import torch
from torch import nn

from bridge.model_utils import (
    convert_sync_batchnorm,
    merge_dict,
    revert_sync_batchnorm,
    stack_batch,
)

torch.manual_seed(0)
images = [torch.randn(2, 3, 5), torch.randn(2, 4, 2), torch.randn(2, 1, 1)]
for options in ({}, {"pad_size_divisor": 4, "pad_value": -1}):
    batch = stack_batch(images, **options)
    probe.record("images", [list(batch.shape), batch])
tokens = stack_batch([torch.tensor([[1, 2, 3]]), torch.tensor([[4]])], pad_value=9)
probe.record("tokens", [str(tokens.dtype), tokens])
probe.record("equal sizes", list(stack_batch([torch.ones(3, 8, 8)] * 2, 8).shape))
probe.record("merged", merge_dict({"a": 1, "b": 2}, {"b": 3}, {}))

net = nn.Sequential(
    nn.Conv2d(2, 3, 1),
    nn.Sequential(nn.BatchNorm2d(3, eps=1e-3, momentum=0.3), nn.Flatten()),
    nn.BatchNorm1d(12, affine=False),
)
inputs = torch.randn(6, 2, 2, 2)
net(inputs)
scale = net[1][0].weight
synced = convert_sync_batchnorm(net)
probe.record("synced layers", sum(isinstance(m, nn.SyncBatchNorm) for m in synced.modules()))
probe.record("optimizer still owns the weights", synced[1][0].weight is scale)
plain = revert_sync_batchnorm(synced.eval())
probe.record("synced layers", sum(isinstance(m, nn.SyncBatchNorm) for m in plain.modules()))
probe.record("training flags", [m.training for m in plain.modules()])
probe.record("eval output", plain(inputs))
plain.train()(inputs)
probe.record("state", probe.fingerprint(plain))
