import probe
import torch
from catalyst import dl, metrics, utils
from history import History
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader


class DistillationRunner(dl.Runner):
    """Trains a teacher on the labels and a student on the teacher."""

    def predict_batch(self, batch, **kwargs):
        features, _ = batch
        return self.model["student"](features.to(self.device)).argmax(dim=1)

    def _handle_batch(self, batch):
        features, targets = batch
        teacher_logits = self.model["teacher"](features)
        teacher_loss = self.criterion(teacher_logits, targets)
        if self.is_train_loader:
            teacher_loss.backward()
            self.optimizer["teacher"].step()
            self.optimizer["teacher"].zero_grad()

        logits = self.model["student"](features)
        loss = F.kl_div(
            logits.log_softmax(dim=1),
            teacher_logits.detach().softmax(dim=1),
            reduction="batchmean",
        )
        if self.is_train_loader:
            loss.backward()
            if self.loader_batch_step % 2 == 1:
                self.batch_metrics["grad_norm"] = nn.utils.clip_grad_norm_(
                    self.model["student"].parameters(), max_norm=0.5
                )
                self.optimizer["student"].step()
                self.optimizer["student"].zero_grad()

        top1, top3 = metrics.accuracy(logits, targets, topk=(1, 3))
        self.batch_metrics.update(
            loss=loss,
            teacher_loss=teacher_loss.item(),
            accuracy01=top1,
            accuracy03=top3,
            rows=len(targets),
        )


utils.set_global_seed(0)
models = {
    "teacher": nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Dropout(0.2), nn.Linear(32, 10)),
    "student": nn.Linear(64, 10),
}
optimizers = {
    "teacher": torch.optim.Adam(models["teacher"].parameters(), lr=0.02),
    "student": torch.optim.SGD(models["student"].parameters(), lr=0.3, momentum=0.9),
}
loaders = {
    "train": DataLoader(probe.digits(0, 200), batch_size=32, shuffle=True),
    "valid": DataLoader(probe.digits(200, 290), batch_size=32),
}

runner = DistillationRunner()
runner.train(
    model=models,
    criterion=nn.CrossEntropyLoss(),
    optimizer=optimizers,
    scheduler=torch.optim.lr_scheduler.StepLR(optimizers["student"], 1),
    loaders=loaders,
    callbacks=[History()],
    logdir="logs",
    num_epochs=3,
    main_metric="teacher_loss",
)

probe.record("student lr", optimizers["student"].param_groups[0]["lr"])
probe.record("checkpoints", probe.checkpoints("logs/checkpoints"))
probe.record("tensorboard", probe.scalars("logs"))
predictions = runner.predict_loader(loader=loaders["valid"])
probe.record("predictions", torch.cat(list(predictions)))
