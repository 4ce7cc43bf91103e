"""Takes turns with BCS's own daemons, through their elections in ZooKeeper."""
