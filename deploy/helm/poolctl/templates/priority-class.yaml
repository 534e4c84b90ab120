{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "poolctl.clusterName" . }}
  labels:
    {{- include "poolctl.selector" . | nindent 4 }}
value: 1000000000
description: The highest that is not a system class. On a full cluster, poolctl must run before it can add room.
{{- end }}
