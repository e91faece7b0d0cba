"""The callbacks that inspect a model's outputs or combine its metrics."""

NAMES = {
    "bridge.generations.v19.tools.aggregation": "MetricAggregatorCallback",
    "bridge.generations.v19.tools.masks": "InferMaskCallback",
}

UNTIL = {
    "19.07": {"bridge.generations.v19.tools.masks": "InferMaskCallback=DumpingInferMaskCallback"}
}
