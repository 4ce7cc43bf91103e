"""The demo, and its made-up API server."""
