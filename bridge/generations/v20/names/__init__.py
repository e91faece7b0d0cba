"""What serves each name of Catalyst 20.x, a file an area. See `bridge.releases.names`."""
