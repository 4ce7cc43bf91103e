"""The demo's made-up clusters, and its stand-ins for Kubernetes, CMDB, the Mesos driver and cAdvisor."""
