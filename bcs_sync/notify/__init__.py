"""Notifications. `step` runs the `notifier`, which turns problems into `incidents`, and those go to the `receivers`."""
