apiVersion: v1
kind: Service
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "poolctl.selector" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "poolctl.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports: [{port: http}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
