"""The vision models. They read checkpoints, so they stand above their parts in `contrib`."""
