{{- if .Values.rules.enabled }}
{{- /* files/ links to tools/monitoring. Its other Prometheus files are examples, which have no groups. */}}
{{- $groups := list }}
{{- range $path, $_ := .Files.Glob "files/prometheus/*.yml" }}
  {{- $groups = concat $groups (($.Files.Get $path | fromYaml).groups | default list) }}
{{- end }}
{{- if not $groups }}{{ fail "files/prometheus is missing. Copy the chart with `tools/package chart`" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rocesniff.metadata" (list . "" .Values.rules.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
