"""The page at /sync, which Flower serves behind its own login. Its buttons call Flower's task API."""
