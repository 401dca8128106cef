{{- /* The settings files. Each pod carries a digest of its file, so changing a setting replaces the pod. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "farheap.metadata" (list . "" dict) | nindent 2 }}
data:
  node.toml: |
    {{- include "farheap.nodeSettings" . | nindent 4 }}
  {{- if not .Values.etcd.endpoints }}
  registry.toml: |
    {{- include "farheap.registrySettings" . | nindent 4 }}
  {{- end }}
