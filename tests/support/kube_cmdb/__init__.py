"""A stand-in for CMDB's kube API, which replays the recordings of two real releases."""
