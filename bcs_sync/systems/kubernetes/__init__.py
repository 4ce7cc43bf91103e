"""A Kubernetes cluster, read from its API server."""
