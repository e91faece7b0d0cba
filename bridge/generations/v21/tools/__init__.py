"""The callbacks of Catalyst 21.x that export, prune or inspect a model."""
