from catalyst import dl


class Runner(dl.Runner):
    def _handle_batch(self, batch):
        self.output = {"logits": self.model["net"](batch["features"])}
