# promtool test rules tests/monitoring/rules_test.yml
rule_files:
  - ../../tools/monitoring/prometheus/recording.yml
  - ../../tools/monitoring/prometheus/alerts.yml
evaluation_interval: 1m
group_eval_order: [rocesniff-hosts, rocesniff-pairs, rocesniff-silence, rocesniff-network, rocesniff-health]

tests:
  - name: a dead host with two addresses raises one alert, which lasts as long as it is dead
    interval: 1m
    input_series:
      - {series: 'up{job="rocesniff", instance="dead"}', values: 1x4 0x39 1x10}
      - {series: 'rocesniff_address_info{instance="dead", device="mlx5_0", address="10.0.0.9"}', values: 1x4 stale}
      - {series: 'rocesniff_address_info{instance="dead", device="mlx5_1", address="10.0.1.9"}', values: 1x4 stale}
      - {series: 'rocesniff_active_warnings{instance="a", kind="peer_silent", peer="10.0.0.9"}', values: _x5 1 1 stale}
      - {series: 'rocesniff_active_warnings{instance="a", kind="peer_silent", peer="10.0.1.9"}', values: _x5 1 1 stale}
      - {series: 'rocesniff_active_warnings{instance="b", kind="peer_silent", peer="10.0.1.9"}', values: _x5 1 1 stale}
      - {series: 'rocesniff_active_warnings{instance="c", kind="never_answered", peer="10.0.0.9"}', values: _x5 1 1 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: RdmaPeerSilent}
      - eval_time: 5m
        alertname: RdmaPeerSilent
        exp_alerts: &dead_host
          - exp_labels: {severity: critical, instance: dead}
            exp_annotations: {summary: dead does not answer RDMA requests from 3 host(s), runbook: runbook.md#rdmapeersilent}
      - {eval_time: 40m, alertname: RdmaPeerSilent, exp_alerts: *dead_host}
      - {eval_time: 40m, alertname: RocesniffDown}
      - {eval_time: 47m, alertname: RdmaPeerSilent}

  - name: a host that is cut off is blamed, and not the peers that it accuses
    interval: 1m
    input_series:
      - {series: 'rocesniff_address_info{instance="cut", address="10.0.0.9"}', values: 1x9}
      - {series: 'rocesniff_address_info{instance="a", address="10.0.0.1"}', values: 1x9}
      - {series: 'rocesniff_address_info{instance="b", address="10.0.0.2"}', values: 1x9}
      - {series: 'rocesniff_active_warnings{instance="a", kind="peer_silent", peer="10.0.0.9"}', values: 1x9}
      - {series: 'rocesniff_active_warnings{instance="b", kind="peer_silent", peer="10.0.0.9"}', values: 1x9}
      - {series: 'rocesniff_active_warnings{instance="cut", kind="peer_silent", peer="10.0.0.1"}', values: 1x9}
      - {series: 'rocesniff_active_warnings{instance="cut", kind="peer_silent", peer="10.0.0.2"}', values: 1x9}
      - {series: 'rocesniff_capture_up{instance="cut", device="mlx5_0", port="1"}', values: 0x9}
    alert_rule_test:
      - eval_time: 8m
        alertname: RdmaPeerSilent
        exp_alerts:
          - exp_labels: {severity: critical, instance: cut}
            exp_annotations: {summary: cut does not answer RDMA requests from 2 host(s), runbook: runbook.md#rdmapeersilent}
      - {eval_time: 8m, alertname: RocesniffCaptureDown}

  - name: a silent peer without rocesniffd goes by its address, and a stalled port is no witness
    interval: 1m
    input_series:
      - {series: 'rocesniff_active_warnings{instance="a", device="mlx5_0", port="1", kind="peer_silent", peer="10.0.0.7"}', values: 1x5}
      - {series: 'rocesniff_active_warnings{instance="b", device="mlx5_0", port="1", kind="peer_silent", peer="10.0.0.8"}', values: 1x5}
      - {series: 'rocesniff_active_warnings{instance="b", device="mlx5_0", port="1", kind="pfc_stall"}', values: 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: RdmaPeerSilent
        exp_alerts:
          - exp_labels: {severity: critical, instance: 10.0.0.7}
            exp_annotations: {summary: 10.0.0.7 does not answer RDMA requests from 1 host(s), runbook: runbook.md#rdmapeersilent}
      - {eval_time: 1m, alertname: RdmaPortStalled}
      - eval_time: 3m
        alertname: RdmaPortStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, device: mlx5_0, port: "1"}
            exp_annotations: {summary: "mlx5_0 of b is paused by the network, or its link flaps", runbook: runbook.md#rdmaportstalled}

  - name: lasting congestion and loss fire; harmless marks and a single loss do not
    interval: 1m
    input_series:
      - {series: 'rocesniff_active_warnings{instance="slow", kind="incast", peer="10.0.0.1"}', values: 1x5}
      - {series: 'rocesniff_active_findings{instance="marked", kind="congestion", peer="10.0.0.1"}', values: 1x5}
      - {series: 'rocesniff_active_warnings{instance="lossy", kind="packet_loss", peer="10.0.0.1"}', values: 1x5}
      - {series: 'rocesniff_active_warnings{instance="lossy", kind="packet_loss", peer="10.0.0.2"}', values: 1x5}
      - {series: 'rocesniff_active_warnings{instance="once", kind="packet_loss", peer="10.0.0.1"}', values: _ _ 1 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaCongestion}
      - eval_time: 3m
        alertname: RdmaCongestion
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow}
            exp_annotations: {summary: Congestion is costing slow throughput, runbook: runbook.md#rdmacongestion}
      - {eval_time: 1m, alertname: RdmaPacketLoss}
      - eval_time: 4m
        alertname: RdmaPacketLoss
        exp_alerts:
          - exp_labels: {severity: warning, instance: lossy}
            exp_annotations: {summary: The network keeps losing RDMA packets of lossy, runbook: runbook.md#rdmapacketloss}

  - name: corruption fires at once; a mirror that rewrites headers does not
    interval: 1m
    input_series:
      - {series: 'rocesniff_active_warnings{instance="a", device="mlx5_0", port="1", kind="icrc_errors", peer="10.0.0.1"}', values: _ _ 1}
      - {series: 'rocesniff_active_findings{instance="b", device="eth0", port="1", kind="headers_rewritten"}', values: 1x2}
      - {series: 'rocesniff_icrc_checks_total{instance="b", device="eth0", port="1", result="bad"}', values: 0+1000x2}
    alert_rule_test:
      - {eval_time: 1m, alertname: RdmaCorruption}
      - eval_time: 2m
        alertname: RdmaCorruption
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: a receives corrupt packets on mlx5_0, runbook: runbook.md#rdmacorruption}

  - name: pauses fire only while the port is sniffed
    interval: 1m
    input_series:
      - {series: 'rocesniff_card_tx_prio_pause_duration_seconds_total{instance="a", device="mlx5_0", port="1", priority="3"}', values: 0+6x9}
      - {series: 'rocesniff_capture_up{instance="a", device="mlx5_0", port="1"}', values: 1x9}
      - {series: 'rocesniff_card_tx_prio_pause_duration_seconds_total{instance="detached", device="mlx5_0", port="1", priority="3"}', values: 0+6x9}
      - {series: 'rocesniff_capture_up{instance="detached", device="mlx5_0", port="1"}', values: 0x9}
      - {series: 'rocesniff_card_tx_prio_pause_duration_seconds_total{instance="rare", device="mlx5_0", port="1", priority="3"}', values: 0+0.01x9}
      - {series: 'rocesniff_capture_up{instance="rare", device="mlx5_0", port="1"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: RocesniffHostSendsPauses}
      - eval_time: 6m
        alertname: RocesniffHostSendsPauses
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: a sends pauses on mlx5_0 while it is being sniffed, runbook: runbook.md#rocesniffhostsendspauses}

  - name: a daemon or a capture that is down fires; a pause and other exporters do not
    interval: 1m
    input_series:
      - {series: 'up{job="rocesniff", instance="stopped"}', values: 0x9}
      - {series: 'up{job="rocesniff", instance="a"}', values: 1x9}
      - {series: 'up{job="node", instance="other"}', values: 0x9}
      - {series: 'rocesniff_capture_up{instance="a", device="mlx5_0", port="1"}', values: 0x9}
      - {series: 'rocesniff_capture_paused{instance="a", device="mlx5_0", port="1"}', values: 0x9}
      - {series: 'rocesniff_capture_up{instance="a", device="mlx5_1", port="1"}', values: 0x9}
      - {series: 'rocesniff_capture_paused{instance="a", device="mlx5_1", port="1"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: RocesniffDown}
      - eval_time: 6m
        alertname: RocesniffDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: stopped}
            exp_annotations: {summary: rocesniffd on stopped cannot be scraped, runbook: runbook.md#rocesniffdown}
      - {eval_time: 4m, alertname: RocesniffCaptureDown}
      - eval_time: 6m
        alertname: RocesniffCaptureDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: a captures nothing on mlx5_0, runbook: runbook.md#rocesniffcapturedown}

  - name: a blind or dropping sniffer fires; overload does not
    interval: 1m
    input_series:
      - {series: 'rocesniff_capture_up{instance="a", device="mlx5_0", port="1"}', values: 1x15}
      - {series: 'rocesniff_capture_coverage_ratio{instance="a", device="mlx5_0", port="1", direction="rx"}', values: 0x15}
      - {series: 'rocesniff_capture_up{instance="b", device="mlx5_0", port="1"}', values: 1x15}
      - {series: 'rocesniff_capture_coverage_ratio{instance="b", device="mlx5_0", port="1", direction="rx"}', values: 0.1x15}
      - {series: 'rocesniff_frames_total{instance="b"}', values: 0+60000x15}
      - {series: 'rocesniff_dropped_frames_total{instance="b", stage="writer"}', values: 0+6000x15}
      - {series: 'rocesniff_dropped_frames_total{instance="b", stage="source"}', values: 0+60x15}
      - {series: 'rocesniff_frames_total{instance="overloaded"}', values: 0+60000x15}
      - {series: 'rocesniff_capture_partial{instance="overloaded"}', values: 1x15}
      - {series: 'rocesniff_dropped_frames_total{instance="overloaded", stage="writer"}', values: 0+6000x15}
      - {series: 'rocesniff_dropped_frames_total{instance="overloaded", stage="source"}', values: 0+600000x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: RocesniffBlind}
      - eval_time: 12m
        alertname: RocesniffBlind
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: mlx5_0, port: "1"}
            exp_annotations: {summary: "mlx5_0 of a carries RDMA traffic, and the sniffer sees none of it", runbook: runbook.md#rocesniffblind}
      - {eval_time: 9m, alertname: RocesniffDropping}
      - eval_time: 13m
        alertname: RocesniffDropping
        exp_alerts:
          - exp_labels: {severity: info, instance: b, stage: writer}
            exp_annotations: {summary: rocesniffd on b drops over 1% of frames at the writer, runbook: runbook.md#rocesniffdropping}
