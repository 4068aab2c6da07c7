"""Files to frames to arrays."""
