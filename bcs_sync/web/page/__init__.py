"""The console at /sync, which Flower serves behind its own login."""
