"""The callbacks of Catalyst 22.x that export, prune or inspect a model."""
