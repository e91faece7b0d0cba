"""What serves each name of Catalyst 21.x, a file an area. See `bridge.releases.names`."""
