# Needs recording.yml, and a scrape job with "rocesniff" in its name.
groups:
  # These rules run in order. They turn many hosts' complaints about many addresses into one series for the guilty host.
  - name: rocesniff-silence
    rules:
      # Who has each address. It is remembered for a while, since a dead host exports nothing.
      - record: peer_host:rocesniff_address:info
        expr: |
          topk by (peer) (1, group by (peer, host) (
            label_join(label_join(last_over_time(rocesniff_address_info[15m]), "peer", "", "address"), "host", "", "instance")
          ))
      # A port that is itself down or paused by the network hears nobody, so it is no witness.
      - record: instance_peer:rocesniff_silent:info
        expr: |
          group by (instance, peer) (
            rocesniff_active_warnings{kind=~"peer_silent|never_answered"}
              unless on (instance, device, port) rocesniff_active_warnings{kind=~"link_flap|pfc_stall"}
          )
      # A peer that runs no rocesniffd goes by its address.
      - record: instance_host:rocesniff_silent:info
        expr: |
          group by (instance, host) (
            instance_peer:rocesniff_silent:info * on (peer) group_left (host) peer_host:rocesniff_address:info
              or on (instance, peer) label_join(instance_peer:rocesniff_silent:info, "host", "", "peer")
          )
      - record: host:rocesniff_silent:witnesses
        expr: count by (host) (instance_host:rocesniff_silent:info)
      # A host that is cut off accuses all its peers. Believe the side that has more witnesses.
      - record: instance_host:rocesniff_silent:witnesses
        expr: instance_host:rocesniff_silent:info * on (host) group_left () host:rocesniff_silent:witnesses
      - record: host:rocesniff_silent:believed
        expr: |
          max by (host) (
            instance_host:rocesniff_silent:witnesses unless (
              instance_host:rocesniff_silent:witnesses
                < on (instance) group_left () label_join(host:rocesniff_silent:witnesses, "instance", "", "host")
            )
          )
      # Its peers soon give up retrying, so this holds for as long as the host cannot be scraped either.
      - record: instance:rocesniff_silent:witnesses
        expr: |
          max by (instance) (label_join(max_over_time(host:rocesniff_silent:believed[5m]), "instance", "", "host"))
            or on (instance) (instance:rocesniff_silent:witnesses and on (instance) up{job=~".*rocesniff.*"} == 0)

      - alert: RdmaPeerSilent
        expr: instance:rocesniff_silent:witnesses
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer RDMA requests from {{ $value }} host(s)"
          runbook: runbook.md#rdmapeersilent

  - name: rocesniff-network
    rules:
      - alert: RdmaCongestion
        expr: sum by (instance) (instance_kind:rocesniff_active_warnings:sum{kind=~"congestion|incast|ce_without_cnp"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Congestion is costing {{ $labels.instance }} throughput"
          runbook: runbook.md#rdmacongestion

      # A finding stays active for a minute after its last loss, so a single loss raises nothing.
      - alert: RdmaPacketLoss
        expr: |
          sum by (instance) (instance_kind:rocesniff_active_warnings:sum{kind=~"packet_loss|drops_without_marks|mtu_blackhole"})
            unless on (instance) instance:rocesniff_silent:witnesses
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The network keeps losing RDMA packets of {{ $labels.instance }}"
          runbook: runbook.md#rdmapacketloss

      - alert: RdmaCorruption
        expr: sum by (instance, device, port) (rocesniff_active_warnings{kind=~"icrc_errors|physical_errors"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} receives corrupt packets on {{ $labels.device }}"
          runbook: runbook.md#rdmacorruption

      - alert: RdmaPortStalled
        expr: |
          sum by (instance, device, port) (rocesniff_active_warnings{kind=~"pfc_stall|link_flap"})
            unless on (instance) instance:rocesniff_silent:witnesses
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is paused by the network, or its link flaps"
          runbook: runbook.md#rdmaportstalled

  - name: rocesniff-health
    rules:
      - alert: RocesniffHostSendsPauses
        expr: |
          (
            max by (instance, device, port) (rate(rocesniff_card_tx_prio_pause_duration_seconds_total[2m])) > 0.01
              or max by (instance, device, port) (rate(rocesniff_card_tx_global_pause_duration_seconds_total[2m])) > 0.01
              or max by (instance, device, port) (rate(rocesniff_card_tx_pause_ctrl_phy_total[2m])) > 100
          )
            and on (instance, device, port) rocesniff_capture_up == 1
            unless on (instance, device, port) rocesniff_capture_paused == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sends pauses on {{ $labels.device }} while it is being sniffed"
          runbook: runbook.md#rocesniffhostsendspauses

      - alert: RocesniffDown
        expr: max by (instance) (up{job=~".*rocesniff.*"}) == 0 unless on (instance) instance:rocesniff_silent:witnesses
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rocesniffd on {{ $labels.instance }} cannot be scraped"
          runbook: runbook.md#rocesniffdown

      - alert: RocesniffCaptureDown
        expr: |
          max by (instance, device, port) (rocesniff_capture_up) == 0
            unless on (instance, device, port) rocesniff_capture_paused == 1
            unless on (instance) instance:rocesniff_silent:witnesses
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} captures nothing on {{ $labels.device }}"
          runbook: runbook.md#rocesniffcapturedown

      - alert: RocesniffBlind
        expr: |
          max by (instance, device, port) (rocesniff_capture_coverage_ratio) == 0
            and on (instance, device, port) rocesniff_capture_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} carries RDMA traffic, and the sniffer sees none of it"
          runbook: runbook.md#rocesniffblind

      # Overload is normal on a busy host, and writing is the first thing to go. So there only a failing disk counts.
      - alert: RocesniffDropping
        expr: |
          instance_stage:rocesniff_dropped_frames:rate2m{stage="writer"}
            > on (instance) group_left () (0.01 * sum by (instance) (rate(rocesniff_frames_total[2m])) > 0)
            unless on (instance) (max_over_time(rocesniff_capture_partial[2m]) == 1 unless on (instance) rocesniff_disk_failing == 1)
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "rocesniffd on {{ $labels.instance }} drops over 1% of frames at the {{ $labels.stage }}"
          runbook: runbook.md#rocesniffdropping
