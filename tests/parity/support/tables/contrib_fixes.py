"""Makes a real release use the arguments that its contrib parts took and then ignored."""

import torch
from catalyst.contrib import models

from tables.contrib_release import RELEASE, package

layers, lama, optimizers = package("modules"), package("modules.lama"), package("optimizers")


class Forgetful:
    """Stands in for the step sizes that RAdam and Ralamb shared among groups."""

    def __getitem__(self, slot):
        return [None, None, None]


def around(kind, method):
    """Replaces a method with a function that takes the original first."""
    original = getattr(kind, method)
    return lambda new: setattr(kind, method, lambda *args, **more: new(original, *args, **more))


for name in ("RAdam", "Ralamb") if RELEASE >= (20,) else ("RAdam",):

    @around(getattr(optimizers, name), "__init__")
    def unshared(build, self, *args, **options):
        build(self, *args, **options)
        self.buffer = Forgetful()


if RELEASE < (22,):

    @around(models.SequentialNet, "__init__")
    def residual_when_true(build, self, *args, **options):
        if options.get("residual") is True:
            options["residual"] = "soft"
        build(self, *args, **options)


if RELEASE >= (21,):  # the tables of earlier releases have no masks and no AdaCos in eval mode

    @around(layers.AdaCos, "forward")
    def adapt_in_training(forward, self, *args):
        self.train = self.training  # it tests `self.train`, which is a method
        try:
            return forward(self, *args)
        finally:
            del self.train

    def each_row_without_padding(forward, self, x, mask=None):
        if mask is None:
            return forward(self, x)
        rows = zip(x, mask[..., 0] == 1, strict=True)
        return torch.cat([forward(self, row[kept][None]) for row, kept in rows])

    for kind in (lama.TemporalLastPooling, lama.TemporalAttentionPooling):
        around(kind, "forward")(each_row_without_padding)

    @around(lama.TemporalDropLastWrapper, "forward")
    def drop_last_and_padding(forward, self, x, mask=None):
        if mask is not None:  # the last step stays, for the wrapper to drop
            mask = torch.cat([mask[:, :-1], torch.ones_like(mask[:, -1:])], dim=1)
        return each_row_without_padding(forward, self, x, mask)
