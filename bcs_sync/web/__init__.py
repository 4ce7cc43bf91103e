"""What the fleet serves over HTTP: its page and its metrics."""
