"""BlueKing CMDB as a target, through either of its two APIs."""
