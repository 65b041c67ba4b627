{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "space.labels" . | nindent 6 }}
      app.kubernetes.io/component: api
  endpoints:
    - port: https
      scheme: https
      authorization:
        credentials: {name: {{ include "space.secret" . }}, key: metrics-key}
      tlsConfig:
        serverName: {{ include "space.host" . }}
        ca: {configMap: {name: {{ include "space.name" . }}-ca, key: ca.crt}}
{{- end }}
