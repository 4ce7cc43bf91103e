"""CMDB's kube API: a cluster with its nodes, namespaces, workloads, pods and containers."""
