"""The callbacks of Catalyst 19.x that export, prune or inspect a model."""
