"""One package per generation of Catalyst. Private: reach them by `import catalyst`."""
