# A few series for each host, so that fleet queries never touch those of each opcode or QP.
# The port_ counters come from the card, so these rates are right however much the sniffer misses.
# The windows suit scrape intervals of up to a minute.
groups:
  - name: rocesniff-hosts
    rules:
      - record: instance:rocesniff_bytes:rate2m
        expr: sum by (instance) (rate(rocesniff_port_bytes_total[2m]))
      - record: instance:rocesniff_packets:rate2m
        expr: sum by (instance) (rate(rocesniff_port_packets_total[2m]))
      - record: instance:rocesniff_ce_packets:rate2m
        expr: sum by (instance) (rate(rocesniff_port_ce_packets_total[2m]))
      - record: instance:rocesniff_ce_packets:ratio_rate2m
        expr: instance:rocesniff_ce_packets:rate2m / (instance:rocesniff_packets:rate2m > 0)
      - record: instance_direction:rocesniff_cnp_packets:rate2m
        expr: sum by (instance, direction) (rate(rocesniff_port_cnp_packets_total[2m]))
      - record: instance:rocesniff_resent_packets:rate2m
        expr: sum by (instance) (rate(rocesniff_port_resent_packets_total[2m]))
      - record: instance_stage:rocesniff_dropped_frames:rate2m
        expr: sum by (instance, stage) (rate(rocesniff_dropped_frames_total[2m]))
      - record: instance:rocesniff_capture_coverage_ratio:min
        expr: min by (instance) (rocesniff_capture_coverage_ratio)
      - record: instance:rocesniff_cpu_seconds:rate2m
        expr: sum by (instance) (rate(rocesniff_cpu_seconds_total[2m]))
      - record: instance_kind:rocesniff_active_warnings:sum
        expr: sum by (instance, kind) (rocesniff_active_warnings)

  # Estimates: what was seen of each pair, scaled up by what its port is known to have missed.
  - name: rocesniff-pairs
    rules:
      - record: instance_pair:rocesniff_qp_resent_packets:top5_rate2m
        expr: |
          topk by (instance) (5, sum by (instance, src, dst) (
            (rate(rocesniff_qp_resent_packets_total{qp!="other"}[2m]) > 0)
              * on (instance, device, port) group_left () (
                sum by (instance, device, port) (rate(rocesniff_port_resent_packets_total[2m]))
                  / (sum by (instance, device, port) (rate(rocesniff_resent_packets_total[2m])) > 0)
              )
          ))
      - record: instance_pair:rocesniff_qp_cnp_packets:top5_rate2m
        expr: |
          topk by (instance) (5, sum by (instance, src, dst) (
            (rate(rocesniff_qp_cnp_packets_total{qp!="other"}[2m]) > 0)
              * on (instance, device, port) group_left () (
                sum by (instance, device, port) (rate(rocesniff_port_cnp_packets_total[2m]))
                  / (sum by (instance, device, port) (rate(rocesniff_cnp_packets_total[2m])) > 0)
              )
          ))
