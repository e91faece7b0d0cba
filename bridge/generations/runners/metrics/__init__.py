"""The logic of the metric callbacks that 21.x and 22.x share, as mixins.

Each builds the metric object of the release in force. The objects are in `bridge.metrics`.
"""
