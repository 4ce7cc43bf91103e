"""The Mesos scheduler's ZooKeeper as a source, with what BCS makes of its objects."""
