{{- /* Objects for Prometheus and Grafana. The files in files/ are links to deploy/prometheus and deploy/grafana. */ -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "farheap.metadata" (list . "-metrics" dict) | nindent 2 }}
spec:
  clusterIP: None
  # Scrape daemons that are not ready too, since their metrics show what is wrong.
  publishNotReadyAddresses: true
  selector:
    {{- include "farheap.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "farheap.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "farheap.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "farheap.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "farheap.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  {{- (.Files.Glob "files/farheap.json").AsConfig | nindent 2 }}
{{- end }}
