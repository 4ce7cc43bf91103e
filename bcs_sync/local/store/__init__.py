"""The embedded store, which speaks bcs-storage's API."""
