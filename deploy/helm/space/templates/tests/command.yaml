apiVersion: v1
kind: Pod
metadata:
  {{- include "space.metadata" (list . "-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "space.clientPod" . | nindent 2 }}
  containers:
    - name: test
      command: [spacectl, run, --, uname, -a]
      {{- include "space.client" . | nindent 6 }}
      volumeMounts:
        - {name: ca, mountPath: /etc/space/ca}
  volumes:
    - {name: ca, configMap: {name: {{ include "space.name" . }}-ca}}
