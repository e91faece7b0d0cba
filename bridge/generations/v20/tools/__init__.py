"""The callbacks of Catalyst 20.x that export, prune or inspect a model."""
