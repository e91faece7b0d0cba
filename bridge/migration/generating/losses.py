"""The statements that change a batch, run the model and compute the losses."""

import functools
from collections.abc import Mapping
from typing import Any

from bridge.descriptions.batches import Aggregation, BatchTransform, GradientPenalty, Loss, Mixing
from bridge.descriptions.components import ForwardPass
from bridge.migration.draft import NotPlainError
from bridge.migration.generating.writer import Writer, item, keywords
from bridge.migration.observing.recipe import Listener
from bridge.migration.rendering import literal


def naming(forward: ForwardPass, function: str = "named") -> str | None:
    """The expression that makes a dict of a batch that is a tuple or a list."""
    if (keys := forward.input_key) is None:
        return None
    inputs = literal(keys if isinstance(keys, str) else list(keys))
    return f"{function}(batch, {inputs}, {literal(forward.target_key)})"


def forward_pass(forward: ForwardPass, batch: str, output: str) -> list[str]:
    keys, names = forward.input_key, forward.output_key
    if isinstance(keys, tuple):
        given = ", ".join(keywords((key, item(batch, key)) for key in keys))
    else:
        given = f"**{batch}" if keys is None else item(batch, keys)
    lines, result = [], f"self.model({given})"
    if forward.passes_dict_on and names is not None:
        lines, result = [f"result = {result}"], "result"
    if isinstance(names, str):
        outputs = f"{{{literal(names)}: {result}}}"
    else:
        outputs = f"dict(zip({literal(list(names))}, {result}, strict=False))" if names else result
    if lines:
        outputs = f"result if isinstance(result, dict) else {outputs}"
    if output != batch:
        return [*lines, f"{output} = {outputs}"]
    is_one = isinstance(names, str)
    return [f"{batch} = {{**{batch}, {outputs[1:-1] if is_one else f'**{outputs}'}}}"]


def add_transform(writer: Writer, listener: Listener, own: BatchTransform) -> None:
    function = functools.partial(own.function, **own.arguments) if own.arguments else own.function
    call = writer.held(f"transform_{listener.name}", function)

    def statement(batch: str) -> str:
        if own.input_keys is None:
            return f"{batch} = {call}({batch})"
        inputs = ", ".join(item(batch, key) for key in own.input_keys)
        result = f"{call}([{inputs}])" if own.takes_tuple else f"{call}({inputs})"
        keys = own.output_keys or own.input_keys
        if (
            len(keys) == 1
            and type(getattr(listener.callback, "transform", None)) is not functools.partial
        ):
            return f"{item(batch, keys[0])} = {result}"
        return f"{batch}.update(zip({literal(list(keys))}, as_several({result}), strict=False))"

    writer.add(own.moment, statement(writer.input), of=listener)
    if not listener.gates:
        writer.add(f"predict_{own.moment}", statement("batch"))


def add_mixing(writer: Writer, listener: Listener, own: Mixing) -> None:
    if sum(mixing.mixes_loss for _, mixing in writer.recipe.described(Mixing)) > 1:
        raise NotPlainError("several callbacks that each mix a loss")
    alpha = writer.setting(f"{own.method}_alpha", "float", own.alpha)
    given = f"{writer.input}, {literal(list(own.keys))}, {alpha}"
    when = [writer.trains] * own.on_train_only
    if own.partner == "next":
        line = f"mix_with_next({given}, appends={own.appends})"
    else:
        line = f"{'share, others = ' * own.mixes_loss}{own.method}({given})"
    writer.add("batch_start", line, of=listener, when=when)
    if own.loss is not None:
        add_loss(writer, listener, own.loss, own if own.mixes_loss else None)


def add_loss(writer: Writer, listener: Listener, own: Loss, mixing: Mixing | None = None) -> None:
    criterion = item("self.criterion", own.criterion_key)
    sources = [
        (writer.output, own.output_key),
        *[(writer.input, own.target_key)] * own.takes_target,
    ]
    if own.by_keyword:
        given = [argument for source, key in sources for argument in _as_keywords(source, key)]
    else:
        given = [_selected(source, key) for source, key in sources]
    if own.arguments:
        given.append(f"**{writer.entry('loss_arguments', own.name, dict(own.arguments))}")
    lines, value = [], f"{criterion}({', '.join(given)})"
    if mixing is not None:
        mixed = f"loss = share * loss + (1 - share) * {criterion}({given[0]}, {given[1]}[others])"
        guarded = [f"if {writer.trains}:", f"    {mixed}"] if mixing.on_train_only else [mixed]
        lines, value = [f"loss = {value}", *guarded], "loss"
    if own.multiplier != 1:
        value += f" * {writer.entry('loss_weights', own.name, own.multiplier)}"
    writer.add("batch_end", *lines, *put_loss(writer, own.name, own.known_as, value), of=listener)


def add_penalty(writer: Writer, listener: Listener, own: GradientPenalty) -> None:
    conditions = ", ".join(item(writer.input, key) for key in own.condition_keys)
    values = (
        item("self.model", own.critic),
        item(writer.input, own.real_key),
        item(writer.output, own.fake_key),
        f"[{conditions}]",
    )
    given = ", ".join(keywords(zip(own.keywords, values, strict=True)))
    value = f"{item('self.criterion', own.criterion_key)}({given})"
    if own.multiplier != 1:
        value += f" * {writer.entry('loss_weights', own.name, own.multiplier)}"
    writer.add("batch_end", *put_loss(writer, own.name, own.name, value), of=listener)


def put_loss(writer: Writer, name: str, known_as: str | None, value: str) -> list[str]:
    writer.losses[known_as if known_as is not None else f" {len(writer.losses)}"] = name
    if not writer.keeps_losses_apart:
        return writer.put(name, value)
    binding = [] if value == "loss" else [f"loss = {value}"]
    return [*binding, *writer.put(name, "loss"), f"runner.add_loss({literal(known_as)}, loss)"]


def loss_named(writer: Writer, key: str | None, averages: bool = False) -> str:
    """The expression for a loss that an optimizer or a sum refers to."""
    if writer.keeps_losses_apart:
        is_mean = averages and key is None
        return (
            "torch.stack(runner.losses()).mean()" if is_mean else f"runner.loss_of({literal(key)})"
        )
    every = [item(writer.metrics, name) for name in writer.losses.values()]
    if key is None or (averages and key not in writer.losses):
        if len(every) != 1 and not (averages and every):
            raise NotPlainError("an optimizer that does not say which loss it trains on")
        return every[0] if len(every) == 1 else f"({' + '.join(every)}) / {len(every)}"
    if key not in writer.losses and not writer.form.adapts:
        raise NotPlainError(f"training on `{key}`, which is no loss")
    return item(writer.metrics, writer.losses.get(key, key))


def add_aggregation(writer: Writer, listener: Listener, own: Aggregation) -> None:
    if own.function is not None:
        raise NotPlainError(f"the function that sums up `{own.name}`")
    terms, weights = dict(own.terms or ()), ""
    if any(weight != 1 for weight in terms.values()):
        weights = writer.entry("loss_weights", own.name, terms)
    factor = "" if own.multiplier == 1 else writer.entry("loss_weights", own.name, own.multiplier)

    def total(source: str, term: Any) -> str:
        if own.terms is None:
            value = f"sum({source})" + f" / len({source})" * own.averages
        else:
            parts = [term(name) + f" * {item(weights, name)}" * bool(weights) for name in terms]
            value = " + ".join(parts)
            value = (
                f"({value}) / {len(parts)}" if own.averages else f"({value})" if factor else value
            )
        return f"{value} * {factor}" if factor else value

    for scope in own.scopes:
        if scope == "batch":
            _add_batch_total(writer, listener, own, total)
            continue
        if own.terms is None and "batch" in own.scopes:
            continue  # the mean of its batches' values is the same
        if scope == "epoch" or own.terms is None:
            raise NotPlainError(f"the sum `{own.name}` of a whole {scope}'s metrics")
        if writer.form.has_events:
            source = f"{writer.run}.loader_metrics"
            value = total(source, functools.partial(item, source))
            writer.known.append(own.name)
            writer.add("loader_end", f"{item(source, own.name)} = {value}", of=listener)


def _add_batch_total(writer: Writer, listener: Listener, own: Aggregation, total: Any) -> None:
    is_trained = any(
        getattr(one.description, "loss", None) == own.name for one in writer.recipe.listeners
    )
    names = [name for name, _ in own.terms or ()] or writer.known
    if (
        is_trained
        and set(names) & set(writer.known) - set(writer.losses.values())
        and own.among == "metrics"
    ):
        raise NotPlainError(f"training on `{own.name}`, which sums up a metric")
    if own.among == "metrics":
        value = total(f"{writer.metrics}.values()", functools.partial(item, writer.metrics))
    elif writer.keeps_losses_apart:
        value = total("runner.losses()", functools.partial(loss_named, writer))
    else:
        every = ", ".join(item(writer.metrics, name) for name in writer.losses.values())
        value = total(f"[{every}]", functools.partial(loss_named, writer))
    writer.add("batch_end", *put_loss(writer, own.name, own.name, value), of=listener)


def _renamings(key: Any) -> Mapping[str, str]:
    return key if isinstance(key, Mapping) else {name: name for name in key}


def _selected(source: str, key: Any) -> str:
    if key is None or isinstance(key, str):
        return item(source, key)
    pairs = (f"{literal(new)}: {item(source, old)}" for old, new in _renamings(key).items())
    return f"{{{', '.join(pairs)}}}"


def _as_keywords(source: str, key: Any) -> list[str]:
    if key is None:
        return [f"**{source}"]
    return keywords((new, item(source, old)) for old, new in _renamings(key).items())
