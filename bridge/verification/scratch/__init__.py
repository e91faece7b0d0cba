"""Running a project's code so that it changes none of the user's files.

`mirror` takes the writes, `redirection` sends Python's there, and `landlock` refuses the rest.
Where the system has no Landlock, `native_code` refuses what could write unseen.
"""
