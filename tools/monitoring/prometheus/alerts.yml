# Needs recording.yml, and a scrape job with "rocesniff" in its name. runbook_url leads to rocesniff.html in Prometheus's
# consoles folder, or to the address in the external label `runbook`.
groups:
  # These rules run in order. They turn many hosts' complaints about many addresses into one series for the guilty host.
  - name: rocesniff-silence
    rules:
      # Who has each address. It is remembered for a while, since a dead host exports nothing.
      - record: peer_host:rocesniff_address:info
        expr: |
          topk by (peer) (1, group by (peer, host, peer_host, peer_device) (
            label_join(label_join(label_join(label_join(last_over_time(rocesniff_address_info[15m]),
              "peer", "", "address"), "host", "", "instance"), "peer_host", "", "instance"), "peer_device", "", "device")
          ))
      # A link that went down, for as long as it stays down. One that was never up is no fault.
      - record: instance_port:rocesniff_link_lost:info
        expr: |
          group by (instance, device, port, kind, peer) (
            rocesniff_active_warnings{kind="link_flap"}
              or (instance_port:rocesniff_link_lost:info and on (instance, device, port) rocesniff_link_up == 0)
          )
      # Kinds that can end a job at one stroke are remembered, so that they outlast the wait of their alerts.
      - record: instance_kind_peer:rocesniff_warning:info
        expr: |
          group by (instance, device, port, kind, peer) (
            rocesniff_active_warnings or instance_port:rocesniff_link_lost:info or max_over_time(rocesniff_active_warnings{
              kind=~"mtu_blackhole|bad_path|remote_error|psn_reused|connect_.*|storage_stalled|storage_error|transport_errors"}[3m])
          )
      # The same with the job, where it is known.
      - record: instance_kind_peer_workload:rocesniff_warning:info
        expr: |
          instance_kind_peer:rocesniff_warning:info * on (instance, device, port, kind, peer) group_left (workload)
            sgn(bottomk by (instance, device, port, kind, peer) (1, last_over_time(rocesniff_finding_start_time_seconds{workload!=""}[3m])))
            or on (instance, device, port, kind, peer) instance_kind_peer:rocesniff_warning:info
      # And with the peer's host and device. A peer that runs no rocesniffd goes by its address.
      - record: finding:rocesniff_warning:info
        expr: |
          instance_kind_peer_workload:rocesniff_warning:info * on (peer) group_left (peer_host, peer_device) peer_host:rocesniff_address:info
            or on (instance, device, port, kind, peer) label_join(instance_kind_peer_workload:rocesniff_warning:info, "peer_host", "", "peer")

      # A port that is itself down or paused by the network hears nobody, so it is no witness.
      - record: instance_peer:rocesniff_silent:info
        expr: |
          group by (instance, kind, peer) (
            rocesniff_active_warnings{kind=~"peer_silent|never_answered"}
              unless on (instance, device, port) finding:rocesniff_warning:info{kind=~"link_flap|pfc_stall"}
          )
      - record: instance_host:rocesniff_silent:info
        expr: |
          group by (instance, host, peer) (
            instance_peer:rocesniff_silent:info * on (peer) group_left (host) peer_host:rocesniff_address:info
              or on (instance, peer) label_join(instance_peer:rocesniff_silent:info, "host", "", "peer")
          )
      - record: host:rocesniff_silent:witnesses
        expr: count by (host) (group by (instance, host) (instance_host:rocesniff_silent:info))
      # A host that is cut off accuses all its peers. Believe the side that has more witnesses.
      - record: instance_host:rocesniff_silent:witnesses
        expr: instance_host:rocesniff_silent:info * on (host) group_left () host:rocesniff_silent:witnesses
      - record: host:rocesniff_silent:believed
        expr: |
          max by (host, peer) (
            instance_host:rocesniff_silent:witnesses unless (
              instance_host:rocesniff_silent:witnesses
                < on (instance) group_left () label_join(host:rocesniff_silent:witnesses, "instance", "", "host")
            )
          )
      # A port that sees the retries arrive has a sound link and path. Its process has ended, as in a cancelled job.
      - record: peer:rocesniff_process_ended:info
        expr: |
          group by (peer) (
            max_over_time(instance_peer:rocesniff_silent:info{kind="peer_silent"}[3m])
              and on (instance, peer) label_join(rocesniff_address_info, "peer", "", "address")
          )
      # So a port that is capturing is given the time of one scrape to say so.
      - record: host:rocesniff_silent:confirmed
        expr: |
          host:rocesniff_silent:believed unless on (peer)
            label_join(rocesniff_address_info and on (instance, device, port) rocesniff_capture_up == 1, "peer", "", "address")
            or (host:rocesniff_silent:believed offset 1m unless on (peer) peer:rocesniff_process_ended:info)
      # Its peers soon give up retrying, so this holds for as long as the host cannot be scraped, or its link is down.
      - record: instance:rocesniff_silent:witnesses
        expr: |
          max by (instance) (label_join(max_over_time(host:rocesniff_silent:confirmed[5m]), "instance", "", "host"))
            or on (instance) (
              instance:rocesniff_silent:witnesses and on (instance) (up{job=~".*rocesniff.*"} == 0 or instance_port:rocesniff_link_lost:info)
            )
      # Which of its addresses are silent, to which devices and jobs.
      - record: peer_workload:rocesniff_silent:info
        expr: |
          group by (peer_host, peer, peer_device, device, workload) (
            max_over_time(finding:rocesniff_warning:info{kind=~"peer_silent|never_answered"}[2m]) or peer_workload:rocesniff_silent:info
          ) and on (peer_host) label_join(instance:rocesniff_silent:witnesses, "peer_host", "", "instance")

      - alert: RdmaPeerSilent
        expr: instance:rocesniff_silent:witnesses
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer RDMA requests from {{ $value }} host(s)"
          description: >-
            {{ range printf "topk(10, peer_workload:rocesniff_silent:info{peer_host=%q})" $labels.instance | query | sortByLabel "peer" -}}
            {{ .Labels.peer }}{{ with .Labels.peer_device }} on its {{ . }}{{ end }} does not answer
            {{ with .Labels.workload }}{{ . }} on {{ end }}the others' {{ .Labels.device }}. {{ end }}
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmapeersilent'

  # One fault shows as several kinds of finding on many hosts. So alerts have a `rank`, from cause to symptom, and one
  # stays quiet while an alert of a lower rank covers its port or its peer's.
  - name: rocesniff-network
    rules:
      # A silent host explains everything on it and about it.
      - record: finding:rocesniff_problem:info
        expr: |
          finding:rocesniff_warning:info
            unless on (instance) instance:rocesniff_silent:witnesses
            unless on (peer_host) label_join(instance:rocesniff_silent:witnesses, "peer_host", "", "instance")
            unless on (peer) peer_workload:rocesniff_silent:info
      # Alerts that are about to fire, or lately did.
      - record: alert:rocesniff_cause:info
        expr: |
          group by (alertname, rank, instance, device, peer_host, peer_device) (
            ALERTS{alertname=~"Rdma.*", rank!=""} or max_over_time(ALERTS{alertname=~"Rdma.*", rank!="", alertstate="firing"}[5m])
          )
      # The ports that they cover: their own, their peers', and those that a host's pauses have reached.
      - record: instance_device:rocesniff_cause:info
        expr: |
          group by (rank, instance, device) (
            alert:rocesniff_cause:info
              or label_join(label_join(group by (rank, peer_host, peer_device) (alert:rocesniff_cause:info{peer_host!=""}),
                "instance", "", "peer_host"), "device", "", "peer_device")
              or max_over_time(rocesniff_active_warnings{kind="pfc_stall"}[5m])
                * on () group_left (rank) group by (rank) (alert:rocesniff_cause:info{alertname="RdmaHostBackpressure"})
          )
      - record: port:rocesniff_cause:info
        expr: label_join(label_join(instance_device:rocesniff_cause:info, "peer_host", "", "instance"), "peer_device", "", "device")

      - alert: RdmaHostBackpressure
        expr: finding:rocesniff_problem:info{kind="host_backpressure"}
        for: 2m
        labels: {severity: warning, rank: "1"}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} pauses the network"
          description: &finding >-
            {{ $labels.kind }} on {{ $labels.device }} of {{ $labels.instance }}
            {{- with $labels.peer }}, about {{ . }}{{ end }}
            {{- with $labels.peer_device }} ({{ . }} of {{ $labels.peer_host }}){{ end }}
            {{- with $labels.workload }}, in {{ . }}{{ end }}. On that host, run: rocesniff events --filter {{ $labels.kind }}
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmahostbackpressure'

      # Pauses spread across the fabric, so a host that sends them explains any port that is paused.
      - alert: RdmaPortStalled
        expr: |
          finding:rocesniff_problem:info{kind=~"pfc_stall|link_flap"}
            unless (finding:rocesniff_problem:info{kind="pfc_stall"} and on () alert:rocesniff_cause:info{alertname="RdmaHostBackpressure"})
        for: 2m
        labels: {severity: warning, rank: "1"}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is paused by the network, or has lost its link"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmaportstalled'

      - alert: RdmaCorruption
        expr: finding:rocesniff_problem:info{kind=~"icrc_errors|physical_errors"}
        labels: {severity: warning, rank: "1"}
        annotations:
          summary: "{{ $labels.instance }} receives corrupt packets on {{ $labels.device }}"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmacorruption'

      - alert: RdmaBadPath
        expr: |
          finding:rocesniff_problem:info{kind="bad_path"}
            unless on (instance, device) port:rocesniff_cause:info{rank="1"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank="1"}
        for: 1m
        labels: {severity: warning, rank: "2"}
        annotations:
          summary: "Some paths from {{ $labels.instance }} to {{ $labels.peer_host }} lose packets or are dead"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmabadpath'

      # A finding stays active for a minute after its last loss, so a single loss raises nothing.
      - alert: RdmaPacketLoss
        expr: |
          finding:rocesniff_problem:info{kind=~"packet_loss|drops_without_marks|mtu_blackhole"}
            unless on (instance, device) port:rocesniff_cause:info{rank=~"[1-2]"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank=~"[1-2]"}
        for: 2m
        labels: {severity: warning, rank: "3"}
        annotations:
          summary: "The network keeps losing RDMA packets of {{ $labels.instance }}"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmapacketloss'

      - alert: RdmaCongestion
        expr: |
          finding:rocesniff_problem:info{kind=~"congestion|incast|ce_without_cnp"}
            unless on (instance, device) port:rocesniff_cause:info{rank=~"[1-3]"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank=~"[1-3]"}
        for: 2m
        labels: {severity: warning, rank: "4"}
        annotations:
          summary: "Congestion is costing {{ $labels.instance }} throughput"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmacongestion'

      - alert: RdmaSlowPeer
        expr: |
          finding:rocesniff_problem:info{kind=~"slow_peer|needless_resend"}
            unless on (instance, device) port:rocesniff_cause:info{rank=~"[1-4]"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank=~"[1-4]"}
        for: 2m
        labels: {severity: warning, rank: "5"}
        annotations:
          summary: "{{ $labels.peer_host }} answers {{ $labels.instance }} late"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmaslowpeer'

      - alert: RdmaReceiverNotReady
        expr: finding:rocesniff_problem:info{kind="receiver_not_ready"}
        for: 2m
        labels: {severity: warning, rank: "5"}
        annotations:
          summary: "An application on {{ $labels.peer_host }} posts its receives too late"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmareceivernotready'

      - alert: RdmaRequestRefused
        expr: finding:rocesniff_problem:info{kind=~"remote_error|psn_reused"}
        for: 1m
        labels: {severity: warning, rank: "5"}
        annotations:
          summary: "RDMA requests seen on {{ $labels.instance }} are refused or ignored"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmarequestrefused'

      - alert: RdmaStorageSlow
        expr: |
          finding:rocesniff_problem:info{kind=~"storage_stalled|storage_slow"}
            unless on (instance, device) port:rocesniff_cause:info{rank=~"[1-5]"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank=~"[1-5]"}
        for: 2m
        labels: {severity: warning, rank: "6"}
        annotations:
          summary: "Storage commands to {{ $labels.peer_host }} are slow or unanswered"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmastorageslow'

      - alert: RdmaStorageErrors
        expr: finding:rocesniff_problem:info{kind="storage_error"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Storage commands to {{ $labels.peer_host }} fail"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmastorageerrors'

      - alert: RdmaTransportErrors
        expr: |
          finding:rocesniff_problem:info{kind="transport_errors"}
            unless on (instance, device) port:rocesniff_cause:info{rank=~"[1-6]"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank=~"[1-6]"}
            unless on (instance, device) max_over_time(rocesniff_active_warnings{kind=~"peer_silent|never_answered"}[5m])
        for: 1m
        labels: {severity: warning, rank: "7"}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} counts timeouts or failed requests"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmatransporterrors'

      - alert: RdmaConnectFails
        expr: |
          finding:rocesniff_problem:info{kind=~"connect_rejected|connect_unanswered|connect_loop"}
            unless on (instance, device) port:rocesniff_cause:info{rank="1"}
            unless on (peer_host, peer_device) port:rocesniff_cause:info{rank="1"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "RDMA connections seen on {{ $labels.instance }} cannot be set up"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmaconnectfails'

      - alert: RdmaWrongTrafficClass
        expr: finding:rocesniff_problem:info{kind=~"wrong_traffic_class|sender_sets_ce|qos_mismatch"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "RDMA traffic on {{ $labels.device }} of {{ $labels.instance }} uses the wrong traffic class"
          description: *finding
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rdmawrongtrafficclass'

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
            unless on (instance, device) alert:rocesniff_cause:info{alertname="RdmaHostBackpressure"}
            unless on (instance) instance:rocesniff_silent:witnesses
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sends pauses on {{ $labels.device }} while it is being sniffed"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rocesniffhostsendspauses'

      - alert: RocesniffDown
        expr: max by (instance) (up{job=~".*rocesniff.*"}) == 0 unless on (instance) instance:rocesniff_silent:witnesses
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rocesniffd on {{ $labels.instance }} cannot be scraped"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rocesniffdown'

      - alert: RocesniffCaptureDown
        expr: |
          max by (instance, device, port) (rocesniff_capture_up) == 0
            unless on (instance, device, port) rocesniff_capture_paused == 1
            unless on (instance, device, port) instance_port:rocesniff_link_lost:info
            unless on (instance) instance:rocesniff_silent:witnesses
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} captures nothing on {{ $labels.device }}"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rocesniffcapturedown'

      - alert: RocesniffBlind
        expr: |
          max by (instance, device, port) (rocesniff_capture_coverage_ratio) == 0
            and on (instance, device, port) rocesniff_capture_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} carries RDMA traffic, and the sniffer sees none of it"
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rocesniffblind'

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
          runbook_url: '{{ or $externalLabels.runbook (print $externalURL "/consoles/rocesniff.html") }}#rocesniffdropping'
