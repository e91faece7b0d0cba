"""The logic of the metric callbacks that 19.x and 20.x share, as mixins.

`output_key` names the predictions, and `input_key` the targets.
"""
