{{- /* GKE admits a pod of a system priority class only if its namespace has a quota for that class. */ -}}
{{- if hasPrefix "system-" .Values.priorityClassName -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "farheap.metadata" (list . "" dict) | nindent 2 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
