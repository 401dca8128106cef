{{- /* The daemon of each node. */ -}}
{{- if and .Values.rdma.enabled (not .Values.hostNetwork) }}
{{- fail "RDMA devices belong to the node's network; set hostNetwork too" }}
{{- end }}
{{- if and .Values.etcd.secretName (not .Values.etcd.endpoints) }}
{{- fail "etcd.secretName is set but the registry is not etcd; set etcd.endpoints too" }}
{{- end }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if and .Values.rdma.enabled .Values.rdma.resource }}
{{- $resources = merge $resources (dict "limits" (dict .Values.rdma.resource 1)) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "farheap.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "farheap.selector" . | nindent 6 }}
      app.kubernetes.io/component: daemon
  # A node has one socket, so its old daemon must stop before the new one starts. Jobs then get time to resume
  # before the next node is updated.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson .Values.maxUnavailable }}}
  minReadySeconds: 10
  template:
    metadata:
      labels:
        {{- include "farheap.labels" . | nindent 8 }}
        app.kubernetes.io/component: daemon
      annotations:
        checksum/settings: {{ include "farheap.nodeSettings" . | sha256sum | quote }}
    spec:
      {{- include "farheap.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $key, $value := pick .Values "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - {{ include "farheap.container" . | indent 10 | trim }}
          env:
            - name: FARHEAP_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: FARHEAP_ADVERTISE
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # The daemon requests no nvidia.com/gpu, so every GPU is left for the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson $resources }}
          # The daemon runs as root, because root owns the socket's directory and Kubernetes gives capabilities to
          # no other user.
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if and .Values.rdma.enabled (not .Values.rdma.resource) }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              {{- if .Values.rdma.enabled }}
              # A pod cannot set its memlock limit, so this capability lifts the limit.
              add: [IPC_LOCK]
              {{- end }}
            {{- end }}
          volumeMounts:
            {{- include "farheap.mounts" . | nindent 12 }}
            {{- if .Values.etcd.secretName }}
            - {name: etcd, mountPath: /etc/farheap/etcd, readOnly: true}
            {{- end }}
      volumes:
        - name: socket
          hostPath: {path: {{ quote .Values.socketDirectory }}, type: DirectoryOrCreate}
        {{- include "farheap.volumes" (list . "node.toml") | nindent 8 }}
        {{- with .Values.etcd.secretName }}
        - name: etcd
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
