"""Lets a soft update with an epoch scope happen whichever loader ran last."""

from types import SimpleNamespace

from catalyst.callbacks import SoftUpdateCallaback


def after_any_loader(hook):
    def call(self, runner):
        has_run = runner.loader_key is not None
        hook(self, SimpleNamespace(model=runner.model, is_train_loader=has_run))

    return call


for event in ("on_epoch_start", "on_epoch_end"):
    setattr(SoftUpdateCallaback, event, after_any_loader(getattr(SoftUpdateCallaback, event)))
