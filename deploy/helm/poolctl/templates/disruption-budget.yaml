apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "poolctl.selector" . | nindent 6 }}
