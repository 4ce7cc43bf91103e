"""Notifications. The `notifier` turns problems into `incidents`, and those go to the `receivers`."""
