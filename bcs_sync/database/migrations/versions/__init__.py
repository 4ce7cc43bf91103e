"""One file for each step, numbered from 1."""
