{{- include "space.check" . -}}
{{- $name := include "space.name" . -}}
{{- $isBlock := and (eq .Values.pool.volumeMode "Block") (not .Values.pool.hostPath) -}}
{{- $poolMib := mul (regexFind "[0-9]+" .Values.pool.size) (ternary 1048576 1024 (hasSuffix "Ti" .Values.pool.size)) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .Values.replicas) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ $name }}-nodes
  # A pod that cannot start must not hold back the others. An upgrade still takes one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "space.nodeLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "space.nodeLabels" . | nindent 8 }}
      annotations:
        # The pod requests little of the machine that it fills, so an autoscaler would take that machine for idle.
        {{- $pinned := dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true" }}
        {{- mergeOverwrite $pinned .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "space.placement" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      enableServiceLinks: false
      # With the usual five, each name of a store or a database would first be tried in the cluster's domains.
      dnsConfig: {options: [{name: ndots, value: "2"}]}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              namespaceSelector: {}
              labelSelector:
                matchLabels: {app.kubernetes.io/name: space, app.kubernetes.io/component: node}
      containers:
        - name: node
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          securityContext: {privileged: true}
          terminationMessagePolicy: FallbackToLogsOnError
          ports:
            - {name: https, containerPort: 443}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_ORDINAL, valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}}
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            - {name: HOST_IPS, valueFrom: {fieldRef: {fieldPath: status.hostIPs}}}
            - {name: MEMORY_BYTES, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            - {name: SPACE_POOL_MIB, value: {{ $poolMib | quote }}}
            - {name: SPACE_SETTINGS, value: {{ include "space.settings" . | quote }}}
            - name: SPACE_POD
              value: |-
                {{- include "space.pod" . | nindent 16 }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # The first probe passes once this pod has booted a guest, and says why not until then. The second keeps a pod
          # in the Service while its pool is full, so that sandboxes can be deleted. There is no liveness probe: systemd
          # restarts a daemon that hangs, whereas the kubelet would end every VM.
          startupProbe:
            exec: {command: [/usr/lib/space/space-admin, pod-started]}
            periodSeconds: 3
            timeoutSeconds: 20
            failureThreshold: 1200
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [/usr/lib/space/space-admin, pod-leave]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: files, mountPath: /etc/space/pod, readOnly: true}
            - {name: state, mountPath: /var/lib/space{{ if .Values.state.hostPath }}, subPathExpr: $(POD_NAME){{ end }}}
          {{- if $isBlock }}
          volumeDevices:
            - {name: pool, devicePath: /pool}
          {{- else }}
            - {name: pool, mountPath: /pool}
          {{- end }}
      volumes:
        - name: files
          projected:
            defaultMode: 0400
            sources:
              - secret: {name: {{ include "space.secret" . }}}
              - configMap: {name: {{ $name }}-ca, optional: true, items: [{key: ca.crt, path: published-ca}]}
              {{- if .Values.database.hosts }}
              - configMap: {name: {{ $name }}, items: [{key: database-ca, path: database-ca}]}
              - secret:
                  name: {{ .Values.database.password.secret | quote }}
                  items: [{key: {{ .Values.database.password.key | quote }}, path: database-password}]
              {{- end }}
        {{- with .Values.state.hostPath }}
        - {name: state, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- with .Values.pool.hostPath }}
        - {name: pool, hostPath: {path: {{ quote . }}, type: {{ ternary "BlockDevice" "DirectoryOrCreate" (hasPrefix "/dev/" .) }}}}
        {{- end }}
  {{- if not (and .Values.state.hostPath .Values.pool.hostPath) }}
  volumeClaimTemplates:
    {{- range $volume := list "state" "pool" }}
    {{- with get $.Values $volume }}
    {{- if not .hostPath }}
    - metadata: {name: {{ $volume }}}
      spec:
        accessModes: [ReadWriteOnce]
        volumeMode: {{ .volumeMode | default "Filesystem" }}
        resources: {requests: {storage: {{ .size }}}}
        {{- if kindIs "string" .storageClass }}
        storageClassName: {{ .storageClass | quote }}
        {{- end }}
    {{- end }}
    {{- end }}
    {{- end }}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "space.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "space.nodeLabels" . | nindent 6 }}
