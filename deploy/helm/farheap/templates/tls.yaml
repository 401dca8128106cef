{{- /* All daemons share one certificate, since they check only each other's CA. The CA's key is not kept. */ -}}
{{- if not .Values.tls.secretName }}
{{- $name := include "farheap.name" . }}
{{- $files := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name)).data }}
{{- if not $files }}
{{- $ca := genCA (printf "%s CA" $name) 3650 }}
{{- $own := genSignedCert $name nil nil 3650 $ca }}
{{- $files = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "farheap.metadata" (list . "-tls" dict) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $files | nindent 2 }}
{{- end }}
