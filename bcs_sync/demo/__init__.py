"""The demo's made-up cluster, and its stand-ins for CMDB, the Mesos driver and cAdvisor."""
