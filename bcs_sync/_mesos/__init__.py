"""The objects that the Mesos scheduler keeps in ZooKeeper."""
