"""paas-cc, which lists clusters."""
