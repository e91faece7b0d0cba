"""What a new project is made from. Of the Python files, it gets the definitions that it uses."""
