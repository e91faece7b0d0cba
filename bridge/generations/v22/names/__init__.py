"""What serves each name of Catalyst 22.x, a file an area. See `bridge.releases.names`."""
