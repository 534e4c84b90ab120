{{- range include "poolctl.providers" . | fromJsonArray }}
  {{- if and (eq (toString .type) "simulated") (not $.Values.allowSimulated) (not $.Values.dryRun) }}
    {{- fail "config uses the simulated provider, whose nodes swallow real pods; on a test cluster, set allowSimulated=true" }}
  {{- end }}
{{- end }}
{{- if and (((include "poolctl.config" . | fromYaml).settings | default dict).successorFirst) (not .Values.successorFirst) }}
  {{- fail "config has settings.successorFirst, which needs the right to patch pods; to grant it, set successorFirst=true" }}
{{- end }}
{{- if not .Values.existingConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
data:
  {{- dict "config.yaml" (include "poolctl.config" .) | toYaml | nindent 2 }}
{{- end }}
