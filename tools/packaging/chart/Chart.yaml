apiVersion: v2
name: rocesniff
description: An always-on sniffer for RDMA networks, on every node
version: 1.0.0
appVersion: 1.0.0
kubeVersion: ">=1.25.0-0"
