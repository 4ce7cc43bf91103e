"""CMDB's pod API."""
