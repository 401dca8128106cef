{{- /* Jobs use the daemon's socket, so only other daemons need its control and data ports. A daemon on the host
network comes from its node's address, which no selector of pods matches. */ -}}
{{- if and .Values.networkPolicy.enabled (not .Values.hostNetwork) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "farheap.metadata" (list . "" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "farheap.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "farheap.selector" . | nindent 14 }}
    - ports:
        - {protocol: TCP, port: {{ .Values.ports.metrics }}}
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
