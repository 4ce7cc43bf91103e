"""The settings file and the environment, read and validated. It knows the systems only as plugins."""
