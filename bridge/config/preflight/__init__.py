"""Finding a config's mistakes before training, with the project's code imported.

The pass builds nothing and imports no more of the project, so it draws no random numbers. It
refuses only what a run would fail on. Where the project's code may decide, it warns or is silent.
"""
