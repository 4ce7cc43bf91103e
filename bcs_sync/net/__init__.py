"""HTTP, TLS and ZooKeeper, for any system that needs them."""
