"""One folder for each outside system. Each loads through an entry point, as a stranger's plugin does."""
