{{/* What the schema cannot say in words that help. */}}
{{- define "space.check" -}}
{{- $values := .Values -}}
{{- $scales := or (kindIs "invalid" $values.replicas) (gt (int $values.replicas) 1) -}}
{{- if not $values.image }}
  {{- fail "set image to where you have pushed the result of `make oci`" }}
{{- else if and $scales (not $values.store.url) }}
  {{- fail "more than one pod needs store.url, since sandboxes move between pods through the store" }}
{{- else if and $values.store.accessKey (not $values.store.secretKey.secret) }}
  {{- fail "store.accessKey needs store.secretKey.secret, the name of a Secret" }}
{{- else if and $values.pool.hostPath (not $scales) }}
  {{- fail "pool.hostPath needs two or more replicas: an evicted pod leaves that pool behind, so its sandboxes need somewhere to go" }}
{{- else if and $values.state.hostPath (not $values.database.hosts) }}
  {{- fail "state.hostPath needs database.hosts: an evicted pod would leave the bundled database behind" }}
{{- else if and $values.database.hosts (not (and $values.database.ca $values.database.password.secret)) }}
  {{- fail "database.hosts needs database.ca and database.password.secret" }}
{{- else if and $values.ingress.enabled (not $values.ingress.host) }}
  {{- fail "ingress.enabled needs ingress.host" }}
{{- else if not (kindIs "slice" ($values.settings.tls_names | default list)) }}
  {{- fail "settings.tls_names must be a list" }}
{{- end }}
{{- end }}
