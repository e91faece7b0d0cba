"""What every layer uses: files, ranks, secrets, look-ups and declared state."""
