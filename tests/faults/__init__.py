"""Real processes under faults: shared by the tests, the recovery benchmark and the soak."""
