"""What serves each name of Catalyst 19.x, a file an area. See `bridge.releases.names`."""
