{{- if not .Values.existingSecret }}
{{- $present := (lookup "v1" "Secret" .Release.Namespace (include "space.name" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
  annotations:
    # The volumes outlive the release, and what they hold is sealed with keys that come from this.
    helm.sh/resource-policy: keep
data:
  rack-secret: {{ get $present "rack-secret" | default (randAlphaNum 48 | b64enc) }}
  {{- range list "admin-key" "metrics-key" }}
  {{ . }}: {{ get $present . | default (printf "e2b_%s" (randBytes 32 | sha256sum | trunc 40) | b64enc) }}
  {{- end }}
{{- end }}
