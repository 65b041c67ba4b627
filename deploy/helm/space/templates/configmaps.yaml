{{- $wanted := dict "organizations" .Values.organizations "templates" .Values.templates "warm_pools" .Values.warmPools "egress" .Values.egress }}
{{- range $part, $value := $wanted }}{{ if not (kindIs "map" $value) }}{{ $_ := unset $wanted $part }}{{ end }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
data:
  apply.sh: {{ .Files.Get "files/apply.sh" | quote }}
  wanted.json: {{ toJson $wanted | quote }}
  store-ca: {{ .Values.store.ca | quote }}
  database-ca: {{ .Values.database.ca | quote }}
---
# The pods put ca.crt here, by which clients trust the API.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "space.metadata" (list . "-ca") | nindent 2 }}
