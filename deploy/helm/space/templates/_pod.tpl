{{/* SPACE_POD, which src/admin/container reads. The kubelet fills in each $(VARIABLE). */}}
{{- define "space.pod" -}}
{{- $name := include "space.name" . -}}
{{- $namespace := .Release.Namespace -}}
{{- $shared := printf "%s-nodes.%s.svc.%s" $name $namespace .Values.cluster.domain -}}
{{- $cluster := list (dict "wildcard_domain" (printf "*.%s" .Values.cluster.domain)) (dict "wildcard_domain" "*.in-addr.arpa") -}}
{{- range .Values.cluster.networks }}{{ $cluster = append $cluster (dict "cidr" .) }}{{ end -}}
{
  "name": "$(POD_NAME)", "ordinal": $(POD_ORDINAL),
  "address": "$(POD_NAME).{{ $shared }}", "shared_name": "{{ $shared }}",
  "addresses": {"this pod": "$(POD_IPS)", "its machine": "$(HOST_IPS)", "the API's Service": "$(KUBERNETES_SERVICE_HOST)"},
  "cluster": {{ toJson $cluster }},
  "memory_bytes": $(MEMORY_BYTES),
  "grace_seconds": {{ int .Values.terminationGracePeriodSeconds }},
  "pool_stays_behind": {{ ne .Values.pool.hostPath "" }},
  "database": {{ ternary (pick .Values.database "hosts" "user" | toJson) "null" (not (empty .Values.database.hosts)) }},
  "api": "https://kubernetes.default.svc.{{ .Values.cluster.domain }}",
  "scale_path": "/apis/apps/v1/namespaces/{{ $namespace }}/statefulsets/{{ $name }}/scale",
  "ca_path": "/api/v1/namespaces/{{ $namespace }}/configmaps/{{ $name }}-ca"
}
{{- end }}

{{/* SPACE_SETTINGS: the operator's, and the names by which clients reach the Service. */}}
{{- define "space.settings" -}}
{{- $name := include "space.name" . -}}
{{- $host := include "space.host" . -}}
{{- $names := list $name (printf "%s.%s" $name .Release.Namespace) $host (printf "%s.%s" $host .Values.cluster.domain) -}}
{{- $names = concat $names (compact (list .Values.ingress.host)) (.Values.settings.tls_names | default list) -}}
{{ merge (dict "tls_names" $names) (omit .Values.settings "tls_names") | toJson }}
{{- end }}

{{- define "space.placement" -}}
{{ pick .Values "imagePullSecrets" "nodeSelector" "tolerations" | toYaml }}
{{- end }}

{{/* The spec of a pod that runs spacectl as the admin, but for its command. It runs where the image is already. */}}
{{- define "space.clientPod" -}}
{{ include "space.placement" . }}
restartPolicy: Never
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: 65534, seccompProfile: {type: RuntimeDefault}}
{{- end }}

{{- define "space.client" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
env:
  - {name: SPACE_API_URL, value: "https://{{ include "space.host" . }}:{{ .Values.service.port }}"}
  - {name: SPACE_CA_FILE, value: /etc/space/ca/ca.crt}
  - name: SPACE_API_TOKEN
    valueFrom: {secretKeyRef: {name: {{ include "space.secret" . }}, key: admin-key}}
{{- end }}
