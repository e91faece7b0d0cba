"""The metrics and metric callbacks of 21.x: those of 22.x under earlier signatures and names.

A callback lists 22.x's class first and 21.x's base second, so it has the logic of the one and the
order and stage events of the other.
"""
