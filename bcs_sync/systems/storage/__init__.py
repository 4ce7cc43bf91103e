"""bcs-storage, as a target and as a source."""
