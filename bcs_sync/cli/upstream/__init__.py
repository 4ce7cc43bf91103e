"""Takes the flags and JSON files of bcs-mesos-watch and bcs-bkcmdb-synchronizer, and turns them into settings."""
