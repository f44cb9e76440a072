{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "rocesniff.metadata" (list . "" .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rocesniff.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      {{- if .Values.tls.secret }}
      {{- if not .Values.podMonitor.tlsConfig }}{{ fail "with tls.secret, Prometheus needs podMonitor.tlsConfig" }}{{ end }}
      scheme: https
      tlsConfig: {{ toJson .Values.podMonitor.tlsConfig }}
      {{- end }}
      relabelings:
        # The rules and dashboards know a host by `instance`, and its series go on when its pod is replaced.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: rocesniff, targetLabel: job}
        - {action: labeldrop, regex: pod|container|endpoint}
{{- end }}
