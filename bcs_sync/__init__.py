"""The engine's shared parts, the outside systems, and the command. docs/contributing.md has a map."""
