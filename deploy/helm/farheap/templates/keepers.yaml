{{- /* The keeper of each node, which holds the named regions while an update replaces the daemon's pod. */ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "farheap.metadata" (list . "-keeper" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "farheap.selector" . | nindent 6 }}
      app.kubernetes.io/component: keeper
  # Replacing a node's keeper at the same time as its daemon would lose the regions, so no update replaces a keeper.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels:
        {{- include "farheap.labels" . | nindent 8 }}
        app.kubernetes.io/component: keeper
    spec:
      {{- include "farheap.pod" . | nindent 6 }}
      {{- range $key, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: keeper
          {{- include "farheap.image" . | nindent 10 }}
          command: [farheapd, --keeper, --socket=/run/farheap/farheap.sock]
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: FARHEAP_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson (.Values.keeper | default dict | dig "resources" dict) }}
          # The keeper must run as the same user as the daemon, or it refuses the daemon.
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/farheap}
      volumes:
        - name: socket
          hostPath: {path: {{ quote .Values.socketDirectory }}, type: DirectoryOrCreate}
