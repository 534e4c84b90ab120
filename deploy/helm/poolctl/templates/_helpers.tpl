{{/*
Objects in the release's namespace are all named poolctl. Two releases there would share one Lease and one state,
so it is as well that Helm refuses the second. Objects elsewhere carry the namespace in their name.
*/}}
{{- define "poolctl.clusterName" -}}
poolctl.{{ .Release.Namespace }}
{{- end }}

{{- define "poolctl.selector" -}}
app.kubernetes.io/name: poolctl
{{- end }}

{{- define "poolctl.metadata" -}}
name: poolctl
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "poolctl.selector" . | nindent 2 }}
{{- end }}

{{- define "poolctl.subjects" -}}
- kind: ServiceAccount
  name: poolctl
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The text of config.yaml. A file is kept as written, so that errors name its own lines. */}}
{{- define "poolctl.config" -}}
{{- $config := .Values.config }}
{{- if and $config .Values.existingConfigMap }}
  {{- fail "config and existingConfigMap each supply the config; set only one" }}
{{- else if kindIs "string" $config }}
  {{- $config }}
{{- else }}
  {{- merge (deepCopy ($config | default (dict "pools" list))) (dict "apiVersion" "poolctl.io/v1" "kind" "AutoscalerConfig") | toYaml }}
{{- end }}
{{- end }}

{{/* The provider block of each node group in the config, and each entry of its discovery, as a JSON list. */}}
{{- define "poolctl.providers" -}}
{{- $config := include "poolctl.config" . | fromYaml }}
{{- if not (or (kindIs "slice" $config.pools) (and (kindIs "slice" $config.discovery) (not $config.pools))) }}
  {{- fail (printf "config is not an AutoscalerConfig (%s); check it with `poolctl validate`, and pass it with --set-file config=FILE" ($config.Error | default "it has no list of pools, nor discovery")) }}
{{- end }}
{{- $providers := list }}
{{- range $config.discovery }}
  {{- $providers = append $providers (merge (dict "discovers" true) .) }}
{{- end }}
{{- range $config.pools }}
  {{- range .nodeGroups }}
    {{- $providers = append $providers (.provider | default dict) }}
  {{- end }}
{{- end }}
{{- toJson $providers }}
{{- end }}
