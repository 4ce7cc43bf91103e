"""A model test: the real watcher, syncs and plans on a real Redis, one command at a time."""
