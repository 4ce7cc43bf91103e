"""Reconciliation: `launch` starts one, and `reconciliation` runs it. `plan`, `repairs` and `outcome` are pure."""
