{{- /* The embedded registry: a daemon that serves no ranks. The other daemons reach it through its Service. */ -}}
{{- if not .Values.etcd.endpoints -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "farheap.metadata" (list . "-registry" dict) | nindent 2 }}
spec:
  selector:
    {{- include "farheap.selector" . | nindent 4 }}
    app.kubernetes.io/component: registry
  ports:
    - {name: peers, port: {{ .Values.ports.peers }}, targetPort: peers}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "farheap.metadata" (list . "-registry" dict) | nindent 2 }}
spec:
  # Never run two registries at once: each could receive some of a job's ranks, and the job would not form.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "farheap.selector" . | nindent 6 }}
      app.kubernetes.io/component: registry
  template:
    metadata:
      labels:
        {{- include "farheap.labels" . | nindent 8 }}
        app.kubernetes.io/component: registry
      annotations:
        checksum/settings: {{ include "farheap.registrySettings" . | sha256sum | quote }}
    spec:
      {{- include "farheap.pod" . | nindent 6 }}
      {{- range $key, $value := merge (pick .Values.registry "nodeSelector" "tolerations") (pick .Values "priorityClassName") }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      containers:
        - {{ include "farheap.container" . | indent 10 | trim }}
          resources: {{ toJson (.Values.registry.resources | default dict) }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- include "farheap.mounts" . | nindent 12 }}
      volumes:
        - {name: socket, emptyDir: {}}
        {{- include "farheap.volumes" (list . "registry.toml") | nindent 8 }}
{{- end }}
