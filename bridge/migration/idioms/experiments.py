"""An experiment whose `get_model` works on the config's model is given that model instead."""

import ast
import re
from dataclasses import replace

import libcst as cst

from bridge.migration.generating.form import stands_alone
from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.idioms.reading import OwnClass, Rewrite
from bridge.migration.observing.recipe import Own, Recipe


def rewrite(own: OwnClass) -> Rewrite:
    function, others = own.methods.get("get_model"), without_get_model(own.own)
    if function is None or not stands_alone(others):
        raise UnfitError("it uses more of Catalyst's than the config's model")
    if "_postprocess_model_for_stage" in own.methods:
        raise UnfitError("it has both `get_model` and `_postprocess_model_for_stage`")
    [first, *rest], parameters = syntax.split_docstring(function)[1], syntax.parameters_of(function)
    stage = re.escape("".join(parameters))
    taking = rf"(\w+) = super\([\w, ]*\)\.get_model\((stage=)?{stage}\)"
    found = re.fullmatch(taking, syntax.text_of(first))
    attributes = (getattr(node, "attr", "") for node in ast.walk(syntax.tree_of(own.node)))
    is_alone = list(attributes).count("get_model") == 1
    if not (found and rest and is_alone and len(parameters) == 1 and found[1] != parameters[0]):
        raise UnfitError("its `get_model` does not start by taking the config's model")
    if function.params.params[-1].default or function.params.star_kwarg:
        raise UnfitError("`get_model` has an unusual signature")
    above = [*syntax.comment_lines(first), *(one for one in rest[0].leading_lines if one.comment)]
    function = syntax.with_body(function, [rest[0].with_changes(leading_lines=above), *rest[1:]])
    given = [*function.params.params, cst.Param(cst.Name(found[1]))]
    function = function.with_changes(params=function.params.with_changes(params=given))
    node = own.node.deep_replace(own.methods["get_model"], function)
    return Rewrite("A plain class, whose `get_model` is given the config's model", node)


def without_get_model(own: Own) -> Own:
    usage = replace(
        own.usage,
        of_self={name: place for name, place in own.usage.of_self.items() if name != "get_model"},
        of_base=own.usage.of_base - {"get_model"},
    )
    methods = {name: method for name, method in own.methods.items() if name != "get_model"}
    return replace(own, methods=methods, usage=usage)


def apply(recipe: Recipe, own: Own) -> None:
    recipe.own_experiment = without_get_model(own)
    recipe.hook_calls = [
        replace(call, args=(recipe.plan.name, recipe.model), kwargs={})
        if call.name == "get_model"
        else call
        for call in recipe.hook_calls
    ]
