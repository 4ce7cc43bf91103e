"""A whole fleet on one machine: the supervisor, a private Redis and the embedded store."""
