apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rocesniff.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rocesniff.selector" . | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "rocesniff.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      # The card's addresses, netdevs and counters are in the node's network namespace.
      hostNetwork: true
      # The kernel names a QP's process only to those who can see that process.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 9791
        runAsGroup: 9791
        fsGroup: 9791
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a hostPath folder for root, and fsGroup does not apply to it.
        - name: own-folder
          {{- include "rocesniff.image" . | nindent 10 }}
          command: [chown, "9791:9791", /var/lib/rocesniffd]
          workingDir: /
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          volumeMounts:
            - {name: captures, mountPath: /var/lib/rocesniffd}
      containers:
        - name: rocesniffd
          {{- include "rocesniff.image" . | nindent 10 }}
          command: [with-capabilities, {{ if .Values.tls.secret }}reload-on-change, /etc/rocesniffd/tls, {{ end }}rocesniffd]
          args:
            {{- include "rocesniff.flags" . | nindent 12 }}
          env:
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          securityContext:
            privileged: {{ .Values.devices.privileged }}
            allowPrivilegeEscalation: {{ .Values.devices.privileged }}
            readOnlyRootFilesystem: true
            # NET_RAW for the sniffer rule. IPC_LOCK for its buffers, since a pod cannot raise its locked-memory limit.
            capabilities: {drop: [ALL], add: [NET_RAW, IPC_LOCK]}
          resources:
            {{- include "rocesniff.resources" . | nindent 12 }}
          startupProbe:
            {{- include "rocesniff.probe" . | nindent 12 }}
            failureThreshold: 30
          livenessProbe:
            {{- include "rocesniff.probe" . | nindent 12 }}
          readinessProbe:
            {{- include "rocesniff.probe" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: captures, mountPath: /var/lib/rocesniffd}
            - {name: pod-names, mountPath: /var/log/containers, readOnly: true}
            - {name: run, mountPath: /run}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /etc/rocesniffd/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: captures
          hostPath:
            path: {{ printf "%s/rocesniffd" .Values.storageParent | clean | quote }}
            type: DirectoryOrCreate
        # Only links, which name the pods. The logs that they point to are not mounted.
        - name: pod-names
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: tmp
          emptyDir: {}
        {{- if .Values.tls.secret }}
        - name: tls
          projected:
            defaultMode: 288  # 0440
            sources:
              - secret:
                  name: {{ .Values.tls.secret | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- with .Values.tls.clientCaSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{key: ca.crt, path: ca.crt}]
              {{- end }}
        {{- end }}
