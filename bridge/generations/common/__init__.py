"""What all four generations share."""
