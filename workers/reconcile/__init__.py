"""Reconciliation: `plan` and `repairs` are pure, and `reconciliation` runs them."""
