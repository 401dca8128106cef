{{/* Definitions shared by the nodes' daemons, their keepers and the registry's daemon. */}}

{{/* A Service's name must start with a letter, have no dot, and fit in 63 characters with its suffix. */}}
{{- define "farheap.name" -}}
{{- $prefix := ternary "" "farheap-" (hasPrefix "farheap" .Release.Name) -}}
{{- print $prefix .Release.Name | replace "." "-" | trunc 54 | trimAll "-" -}}
{{- end }}

{{- define "farheap.selector" -}}
app.kubernetes.io/name: farheap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "farheap.labels" -}}
{{ include "farheap.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Its arguments are the root context, a suffix for the name, and extra labels. */}}
{{- define "farheap.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "farheap.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "farheap.labels" $root | nindent 2 }}
  {{- range $key, $value := index . 2 }}
  {{ $key | quote }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{- define "farheap.registryAddress" -}}
{{- if .Values.etcd.endpoints -}}
etcd://{{ join "," .Values.etcd.endpoints }}{{ .Values.etcd.prefix }}
{{- else -}}
{{ include "farheap.name" . }}-registry.{{ .Release.Namespace }}.svc:{{ .Values.ports.peers }}
{{- end -}}
{{- end }}

{{/* Its argument is a map. Helm reads every number as a float, and only toJson prints it as an integer again. */}}
{{- define "farheap.toml" -}}
version = 1
{{- range $key, $value := . }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- define "farheap.addresses" -}}
{{- $host := ternary "[::]" "0.0.0.0" .Values.ipv6 -}}
socket: /run/farheap/farheap.sock
listen: "{{ $host }}:{{ .Values.ports.peers }}"
metrics: "{{ $host }}:{{ .Values.ports.metrics }}"
tls_dir: /etc/farheap/tls
{{- end }}

{{- define "farheap.nodeSettings" -}}
{{- $own := include "farheap.addresses" . | fromYaml -}}
{{- $_ := set $own "registry" (include "farheap.registryAddress" .) -}}
{{- if .Values.etcd.secretName }}{{ $_ := set $own "etcd_tls_dir" "/etc/farheap/etcd" }}{{ end -}}
{{- range concat (keys $own) (list "version" "node" "advertise" "etcd_tls_dir") -}}
{{- if hasKey $.Values.settings . -}}
{{- fail (printf "the chart sets %s itself; remove settings.%s, and see values.yaml for the value that decides it" . .) -}}
{{- end -}}
{{- end -}}
{{- include "farheap.toml" (merge $own .Values.settings) -}}
{{- end }}

{{/* The registry has neither the NICs nor the GPUs of the nodes, so it gets only the cluster-wide settings. */}}
{{- define "farheap.registrySettings" -}}
{{- $own := include "farheap.addresses" . | fromYaml -}}
{{- $_ := set $own "node" (printf "%s-registry" (include "farheap.name" .)) -}}
{{- $_ := set $own "advertise" (include "farheap.registryAddress" .) -}}
{{- include "farheap.toml" (merge $own (pick .Values.settings "heartbeat_limit" "restart_grace" "log" "log_format")) -}}
{{- end }}

{{- define "farheap.pod" -}}
automountServiceAccountToken: false
# A Service named farheap would add FARHEAP_* variables, which the daemon would mistake for settings.
enableServiceLinks: false
# A daemon takes up to 27 s to complete what is under way.
terminationGracePeriodSeconds: 30
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "farheap.image" -}}
{{- $repository := required "set image.repository to where you have pushed the image of deploy/container/Containerfile" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* The keeper has its own pod, because a keeper that the daemon started would end with the daemon's pod. */}}
{{- define "farheap.container" -}}
name: farheapd
{{ include "farheap.image" . }}
command: [farheapd, --config, /etc/farheap/settings/farheapd.toml, --external-keeper]
terminationMessagePolicy: FallbackToLogsOnError
ports:
  - {name: peers, containerPort: {{ .Values.ports.peers }}}
  - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 1
  failureThreshold: 120
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{- define "farheap.mounts" -}}
- {name: socket, mountPath: /run/farheap}
- {name: settings, mountPath: /etc/farheap/settings, readOnly: true}
- {name: tls, mountPath: /etc/farheap/tls, readOnly: true}
{{- end }}

{{/* Its arguments are the root context and the ConfigMap key of the settings file. The daemon refuses a TLS key
that other users can read. */}}
{{- define "farheap.volumes" -}}
{{- $root := index . 0 -}}
- name: settings
  configMap:
    name: {{ include "farheap.name" $root }}
    items: [{key: {{ index . 1 }}, path: farheapd.toml}]
- name: tls
  secret:
    secretName: {{ $root.Values.tls.secretName | default (printf "%s-tls" (include "farheap.name" $root)) | quote }}
    defaultMode: 0440
{{- end }}
