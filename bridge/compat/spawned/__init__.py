"""On the path of a process that has installed a release, for the processes that it spawns."""
