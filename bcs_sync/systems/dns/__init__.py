"""DNS as a target: the keys that CoreDNS reads from etcd."""
