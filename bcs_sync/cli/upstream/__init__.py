"""Takes the flags and files of upstream's daemons, and turns them into settings."""
