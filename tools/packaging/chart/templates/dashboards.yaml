{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rocesniff.metadata" (list . "-dashboards" .Values.dashboards.labels) | nindent 2 }}
data:
  {{- range $path, $_ := .Files.Glob "files/grafana/*.json" }}
  rocesniff-{{ base $path }}: {{ $.Files.Get $path | mustFromJson | toJson | quote }}
  {{- else }}
  {{- fail "files/grafana is missing. Copy the chart with `tools/package chart`" }}
  {{- end }}
{{- end }}
