{{/* A Job's name adds 15 characters to this, and a label's value has at most 63. */}}
{{- define "space.name" -}}
{{ ternary .Release.Name (printf "%s-space" .Release.Name) (contains "space" .Release.Name) | trunc 48 | trimSuffix "-" }}
{{- end }}

{{- define "space.secret" -}}
{{ .Values.existingSecret | default (include "space.name" .) }}
{{- end }}

{{- define "space.host" -}}
{{ include "space.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "space.labels" -}}
app.kubernetes.io/name: space
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "space.nodeLabels" -}}
{{ include "space.labels" . }}
app.kubernetes.io/component: node
{{- end }}

{{/* Takes the root and a suffix of the name. */}}
{{- define "space.metadata" -}}
{{- $root := first . -}}
name: {{ include "space.name" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "space.labels" $root | nindent 2 }}
{{- end }}
