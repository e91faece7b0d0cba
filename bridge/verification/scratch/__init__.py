"""Running a project's code so that it changes none of the user's files.

`mirror` takes the writes, `redirection` leads Python's there, and `landlock` refuses the rest.
"""
