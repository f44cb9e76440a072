image:
  # Where you pushed what `tools/package image` built.
  repository: localhost/rocesniff
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# How the pod may open /dev/infiniband. Mounting that folder is not enough: the runtime blocks the devices.
devices:
  # Resources of a shared RDMA device plugin, which together cover the physical ports. A node without them runs no pod.
  resources: [rdma/rdma_shared_device_a]
  # For clusters with no such plugin. The daemon still is not root, and holds only its two capabilities.
  privileged: false

# The daemon's budgets. The container's limits follow from them.
budgets:
  cpuCores: 2
  # The most RDMA ports that a node has.
  ports: 8
  journalMiB: 128
  maxFlows: 262144

# Overrides the computed requests and limits, key by key.
resources: {}

# Any other flag of rocesniffd, on top of the service's defaults. For example:
#   expect-dscp: 26
#   exclude: [mlx5_6, mlx5_7]
settings:
  log-format: json

# Captures and incidents go to the folder rocesniffd in this folder of the node. They outlive the release.
storageParent: /var/lib

# For /metrics and /healthz, on the node's own address.
port: 9791

tls:
  # A Secret with tls.crt and tls.key turns HTTPS on. Renewals are picked up without a restart.
  secret: ""
  # A Secret with ca.crt. Only clients with a certificate from that CA are then admitted.
  clientCaSecret: ""

# These two need the Prometheus Operator. `labels` are what your Prometheus selects them by.
podMonitor:
  enabled: false
  labels: {}
  interval: 15s
  # The endpoint's tlsConfig, for HTTPS: ca and serverName, and cert and keySecret for a client certificate.
  tlsConfig: {}
# Give your Prometheus the external label `runbook`, with the runbook's address, for the alerts to link to.
rules:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
# GPU nodes are usually tainted.
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}
# Each pod that is replaced misses a few seconds of its node's traffic.
maxUnavailable: 10%
