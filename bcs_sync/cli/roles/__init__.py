"""Each module starts one kind of role in this process, and imports only what that role needs."""
