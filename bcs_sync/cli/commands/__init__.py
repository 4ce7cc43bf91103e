"""The commands' options and help. Each imports what it needs when it runs, so that all of them start quickly."""
