"""Following every Trainer of a project's process, and cutting its stages short.

Loaders and schedules keep their lengths in a short run, since learning rates may depend on them.
"""
