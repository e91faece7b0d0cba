"""`--continue`: saving a run's state after each epoch, and going on from it.

`progress` drives one stage. As the stage starts, `snapshot` lists every object that it can reach,
`fingerprint` describes the training, and `matching` finds its saved state in the `folder`, or
refuses. After each epoch, `changes` compares the objects with the snapshot, and `encoding` turns
the differences into plain values. To continue, the program builds its objects again, and the
same changes are applied to them.
"""
