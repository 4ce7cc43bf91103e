"""Taking over from upstream's daemons, and handing back to them."""
