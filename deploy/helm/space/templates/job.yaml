{{- define "space.applyPod" -}}
{{- $name := include "space.name" . -}}
{{ include "space.clientPod" . }}
containers:
  - name: apply
    command: [bash, /etc/space/apply/apply.sh]
    {{- include "space.client" . | nindent 4 }}
      {{- with .Values.store }}
      - {name: STORE_URL, value: {{ quote .url }}}
      - {name: STORE_REGION, value: {{ quote .region }}}
      - {name: STORE_ACCESS_KEY, value: {{ quote .accessKey }}}
      {{- if .accessKey }}
      - name: STORE_SECRET_KEY
        valueFrom: {secretKeyRef: {name: {{ quote .secretKey.secret }}, key: {{ quote .secretKey.key }}}}
      {{- end }}
      {{- end }}
      {{- with .Values.database }}
      - {name: DATABASE_HOSTS, value: {{ join " " .hosts | quote }}}
      - {name: DATABASE_USER, value: {{ quote .user }}}
      {{- if .hosts }}
      - name: DATABASE_PASSWORD
        valueFrom: {secretKeyRef: {name: {{ quote .password.secret }}, key: {{ quote .password.key }}}}
      {{- end }}
      {{- end }}
    volumeMounts:
      - {name: apply, mountPath: /etc/space/apply}
      - {name: ca, mountPath: /etc/space/ca}
volumes:
  - {name: apply, configMap: {name: {{ $name }}}}
  - {name: ca, configMap: {name: {{ $name }}-ca}}
{{- end }}

{{- $pod := include "space.applyPod" . }}
{{- $inputs := print $pod (include (print .Template.BasePath "/configmaps.yaml") .) }}
# A Job cannot be changed, so one with other inputs has another name. It is no hook, because builds may take longer than
# anyone wants Helm to wait.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "space.metadata" (list . (printf "-apply-%s" (sha256sum $inputs | trunc 8))) | nindent 2 }}
spec:
  # A pod may be replaced in the middle of a run, by the same upgrade.
  backoffLimit: 8
  template:
    metadata:
      labels:
        {{- include "space.labels" . | nindent 8 }}
        app.kubernetes.io/component: apply
    spec:
      {{- $pod | nindent 6 }}
