# Ways for Prometheus to find the sniffers; keep one. Each host needs `listen = 0.0.0.0:9791`, or its address on the
# management network. The dashboards and rules expect the job to be called rocesniff.
scrape_configs:
  - job_name: rocesniff

    # From Slurm's list of nodes, written by cron or whenever nodes change:
    #   sinfo --noheader --Node --format '- targets: ["%N:9791"]' | sort -u >/etc/prometheus/rocesniff/nodes.yml
    file_sd_configs:
      - files: [/etc/prometheus/rocesniff/*.yml]

    # From DNS, with an SRV record for each host:
    # dns_sd_configs:
    #   - names: [_rocesniff._tcp.cluster.example]

    # From Kubernetes, for the service running on each node:
    # kubernetes_sd_configs:
    #   - role: node
    # relabel_configs:
    #   - source_labels: [__meta_kubernetes_node_address_InternalIP]
    #     target_label: __address__
    #     replacement: $1:9791
