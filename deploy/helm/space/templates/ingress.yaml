{{- if .Values.ingress.enabled }}
{{- $hosts := list .Values.ingress.host }}
{{- with .Values.settings.sandbox_domain }}{{ $hosts = append $hosts (printf "*.%s" .) }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  # Requests carry keys, so there is TLS even with no certificate here: the controller then uses its own.
  tls:
    - hosts: {{ toJson $hosts }}
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "space.name" $ }}, port: {name: https}}}
    {{- end }}
{{- end }}
