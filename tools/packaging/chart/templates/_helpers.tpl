{{- define "rocesniff.name" -}}
{{ ternary .Release.Name (printf "%s-rocesniff" .Release.Name) (contains "rocesniff" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "rocesniff.selector" -}}
app.kubernetes.io/name: rocesniff
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes the root context, a suffix for the name, and more labels. */}}
{{- define "rocesniff.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "rocesniff.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "rocesniff.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- range $key, $value := index . 2 }}
  {{ $key }}: {{ $value | toString | quote }}
  {{- end }}
{{- end }}

{{- define "rocesniff.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* They override the service's configuration file, which is in the image. */}}
{{- define "rocesniff.flags" -}}
{{- $budgets := .Values.budgets -}}
{{- $flags := dict "listen" (printf "[$(NODE_IP)]:%d" (int .Values.port)) "cpu-budget" $budgets.cpuCores
      "journal-size" (printf "%dM" (int $budgets.journalMiB)) "max-flows" $budgets.maxFlows -}}
{{- range concat (keys $flags) (list "config" "dir" "control" "tls-cert" "tls-key" "tls-client-ca") }}
  {{- if hasKey $.Values.settings . }}
    {{- fail (printf "settings.%s is set by the chart. See budgets, port, storageParent and tls in values.yaml" .) }}
  {{- end }}
{{- end }}
{{- if .Values.tls.secret }}
  {{- $flags = merge $flags (dict "tls-cert" "/etc/rocesniffd/tls/tls.crt" "tls-key" "/etc/rocesniffd/tls/tls.key") }}
{{- end }}
{{- if .Values.tls.clientCaSecret }}
  {{- $_ := required "tls.clientCaSecret needs tls.secret" .Values.tls.secret }}
  {{- $_ := set $flags "tls-client-ca" "/etc/rocesniffd/tls/ca.crt" }}
{{- end -}}
- --config=/etc/rocesniffd/rocesniffd.conf
{{- range $key, $value := merge $flags .Values.settings }}
{{- range ternary $value (list $value) (kindIs "slice" $value) }}
{{- /* toJson, since a large number would otherwise print as 1e+06. */}}
- {{ printf "--%s=%s" $key (ternary . (toJson .) (kindIs "string" .)) | quote }}
{{- end }}
{{- end }}
{{- end }}

{{/*
CPU: the daemon keeps to its budget itself. Throttling would stall it at random, so the limit lies a little above.
Memory: the program, each port's locked buffers, the journal and the history beside it, and a full flow table.
*/}}
{{- define "rocesniff.resources" -}}
{{- $budgets := .Values.budgets -}}
{{- $memory := printf "%dMi" (add 256 (mul $budgets.ports 200) (mul $budgets.journalMiB 2) (div $budgets.maxFlows 512)) -}}
{{- $limits := dict "cpu" (printf "%dm" (add (mulf $budgets.cpuCores 1000) 250)) "memory" $memory -}}
{{- if not .Values.devices.privileged }}
  {{- range .Values.devices.resources }}
    {{- $_ := set $limits . 1 }}
  {{- else }}
    {{- if not (hasKey .Values.settings "iface") }}
      {{- fail "the pod could open no RDMA device. Set devices.resources or devices.privileged" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $limits = mergeOverwrite $limits (.Values.resources.limits | default dict) }}
{{- $requests := mergeOverwrite (dict "cpu" "100m" "memory" $limits.memory) (.Values.resources.requests | default dict) }}
{{- toYaml (dict "limits" $limits "requests" $requests) }}
{{- end }}

{{/* The kubelet has no client certificate, so the probe then asks the control socket what /healthz would say. */}}
{{- define "rocesniff.probe" -}}
{{- if .Values.tls.clientCaSecret -}}
exec:
  command: [sh, -c, "rocesniff status --json | grep -q '\"responsive\":true'"]
{{- else -}}
httpGet:
  path: /healthz
  port: metrics
  scheme: {{ if .Values.tls.secret }}HTTPS{{ else }}HTTP{{ end }}
{{- end }}
timeoutSeconds: 5
periodSeconds: 10
{{- end }}
