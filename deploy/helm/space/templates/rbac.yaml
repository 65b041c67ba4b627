{{- $name := include "space.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
rules:
  # A pod that is ending asks whether it has been scaled away.
  - {apiGroups: [apps], resources: [statefulsets/scale], resourceNames: [{{ $name }}], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-ca], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
