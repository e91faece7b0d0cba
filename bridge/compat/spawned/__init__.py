"""A folder that is put on `sys.path`, so that spawned processes can import `catalyst`."""
