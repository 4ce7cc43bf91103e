"""The fleet as it is now: its clusters, their routes to targets, its processes and its broker."""
