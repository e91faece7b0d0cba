"""`--continue`: the state that a run keeps after each epoch, and going on from it."""
