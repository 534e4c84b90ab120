{{- $namespaces := .Values.clusterApi.namespaces | default list }}
{{- range include "poolctl.providers" . | fromJsonArray }}
  {{- /* A management cluster of its own is reached with its kubeconfig's rights. */}}
  {{- if and (eq (toString .type) "clusterapi") (or .namespace .discovers) (not .kubeconfig) }}
    {{- $namespaces = append $namespaces (toString (.namespace | default "")) }}
  {{- end }}
{{- end }}
{{- /* Discovery with no namespace looks in all of them, which takes a ClusterRole. */}}
{{- $everywhere := has "" $namespaces }}
{{- $kind := ternary "ClusterRole" "Role" $everywhere }}
{{- $name := printf "%s%s" (include "poolctl.clusterName" .) (ternary ".cluster-api" "" $everywhere) }}
{{- range ternary (list "") ($namespaces | uniq | sortAlpha) $everywhere }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "poolctl.selector" $ | nindent 4 }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machinepools, machines, machinesets]
    verbs: [list]
  {{- with $.Values.clusterApi.infrastructureResources }}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: {{ toJson . }}
    verbs: [get]
  {{- end }}
  {{- if not $.Values.dryRun }}
  # Resizing a group, and marking the Machine that is to go.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/scale, machinepools/scale, machinesets/scale, machines]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "poolctl.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  {{- include "poolctl.subjects" $ | nindent 2 }}
{{- end }}
