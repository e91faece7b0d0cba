"""A folder that is put on the path of child processes, so that they can import `catalyst`."""
