"""Keys, changes, the guard and other rules that need no server. Everything here is pure."""
