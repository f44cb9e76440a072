# An example. Each host needs `listen` set to an address that Prometheus can reach.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [recording.yml, alerts.yml]

alerting:
  alertmanagers:
    - static_configs: [{targets: ["localhost:9093"]}]

scrape_configs:
  - job_name: rocesniff
    static_configs:
      - targets: ["gpu01.example.com:9791", "gpu02.example.com:9791"]
    relabel_configs:
      # Alerts and dashboards then name a host without its port.
      - {source_labels: [__address__], regex: "(.*):[0-9]+", target_label: instance}
