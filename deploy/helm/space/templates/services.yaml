{{- $service := .Values.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
    app.kubernetes.io/component: api
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  {{- if eq $service.type "LoadBalancer" }}
  loadBalancerSourceRanges: {{ toJson $service.loadBalancerSourceRanges }}
  {{- with $service.loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  {{- end }}
  {{- if ne $service.type "ClusterIP" }}
  # Callers with no key are limited by their address, which a second hop would hide.
  externalTrafficPolicy: Local
  {{- end }}
  selector:
    {{- include "space.nodeLabels" . | nindent 4 }}
  ports:
    - name: https
      appProtocol: https
      port: {{ $service.port }}
      targetPort: https
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
# The pods' own names. They are needed before a pod is ready, and until it has ended.
apiVersion: v1
kind: Service
metadata:
  {{- include "space.metadata" (list . "-nodes") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "space.nodeLabels" . | nindent 4 }}
  ports:
    - {name: link, port: 7443}
    - {name: postgresql, port: 5432}
