"""The body of the module's `step`: the forward pass, the losses and the metrics."""

from collections.abc import Iterator

from bridge.migration.draft import NotPlainError
from bridge.migration.plain.recipe import Accuracy, Loss, Recipe, Score
from bridge.migration.rendering import literal


class Step:
    def __init__(self, recipe: Recipe, outputs_join_batch: bool) -> None:
        self._recipe, self._keys = recipe, recipe.keys
        self._outputs_join_batch = outputs_join_batch
        self._is_pair = recipe.data.batch == "pair" and isinstance(self._keys.input, str)
        compared: list[Loss | Accuracy | Score] = [
            *recipe.losses,
            *recipe.accuracies,
            *recipe.scores,
        ]
        if not compared:
            raise NotPlainError("a stage that computes neither a loss nor a metric")
        self.batch_size = (
            f"len({self._given(compared[0].target)})" if recipe.weighs_batches else "1"
        )

    def lines(self) -> list[str]:
        recipe = self._recipe
        lines = [*self._unpacking(), self._forward()]
        if recipe.totals or any(it.multiplier != 1 for it in recipe.losses):
            lines.append("weights = self.hparams.loss_weights")
        lines.append("metrics = {")
        lines += [f"    {literal(it.name)}: {self._loss(it)}," for it in recipe.losses]
        lines += [f"    {literal(it.name)}: {self._accuracy(it)}," for it in recipe.accuracies]
        lines.append("}")
        for total in map(literal, (it.name for it in recipe.totals)):
            terms = f"metrics[name] * weight for name, weight in weights[{total}].items()"
            lines.append(f"metrics[{total}] = sum({terms})")
        return [*lines, *self._scoring()]

    def _scoring(self) -> Iterator[str]:
        """Where all metrics compare the same two, so does one that is added to the YAML."""
        names: dict[str, list[str]] = {}
        for it in self._recipe.scores:
            compared = f"{self._output(it.output)}, {self._given(it.target)}"
            names.setdefault(compared, []).append(literal(it.name))
        for compared, own in names.items():
            yield f"self.scores.update({', '.join(['loader', compared, *own * (len(names) > 1)])})"

    def _unpacking(self) -> list[str]:
        if self._is_pair:
            return ["inputs, targets = batch"]
        if self._recipe.data.batch == "dict" or not isinstance(self._keys.input, str):
            return []
        names = f"{literal(self._keys.input)}: batch[0], {literal(self._keys.target)}: batch[1]"
        return ["if isinstance(batch, (list, tuple)):", f"    batch = {{{names}}}"]

    def _forward(self) -> str:
        key, names = self._keys.input, self._keys.output
        if isinstance(key, str):
            call = f"self({self._given(key)})"
        else:
            chosen = f"{{key: batch[key] for key in {literal(list(key or ()))}}}"
            call = f"self(**{'batch' if key is None else chosen})"
        if isinstance(names, list | tuple):
            call = f"dict(zip({literal(list(names))}, {call}, strict=False))"
        return f"{'logits' if isinstance(names, str) else 'outputs'} = {call}"

    def _given(self, key: str) -> str:
        names = self._keys.output
        if self._outputs_join_batch and key in ([names] if isinstance(names, str) else names or ()):
            return self._output(key)
        if not self._is_pair:
            return f"batch[{literal(key)}]"
        if key not in (self._keys.input, self._keys.target):
            raise NotPlainError(f"the key `{key}`, which no batch has")
        return "inputs" if key == self._keys.input else "targets"

    def _output(self, key: str) -> str:
        names = self._keys.output
        if names is None or (not isinstance(names, str) and key in names):
            return f"outputs[{literal(key)}]"
        if key != names:
            raise NotPlainError(f"the key `{key}`, which is no output of the model")
        return "logits"

    def _loss(self, loss: Loss) -> str:
        criterion = "" if loss.criterion is None else f"[{literal(str(loss.criterion))}]"
        value = (
            f"self.criterion{criterion}({self._output(loss.output)}, {self._given(loss.target)})"
        )
        return value if loss.multiplier == 1 else f"{value} * weights[{literal(loss.name)}]"

    def _accuracy(self, metric: Accuracy) -> str:
        value = f"top_k({self._output(metric.output)}, {self._given(metric.target)}, {metric.k:d})"
        return value if metric.full_marks == 1 else f"{metric.full_marks:g} * {value}"
