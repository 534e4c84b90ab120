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
  ingress:
    - ports: [{port: http}]
      from:
        # A standby fetches the leader's pages.
        - podSelector:
            matchLabels:
              {{- include "poolctl.selector" . | nindent 14 }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
