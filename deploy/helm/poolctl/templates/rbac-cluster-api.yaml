{{- $namespaces := .Values.clusterApi.namespaces | default list }}
{{- range include "poolctl.providers" . | fromJsonArray }}
  {{- /* A management cluster of its own is reached with its kubeconfig's rights. */}}
  {{- if and (eq (toString .type) "clusterapi") .namespace (not .kubeconfig) }}
    {{- $namespaces = append $namespaces (toString .namespace) }}
  {{- end }}
{{- end }}
{{- range $namespaces | uniq | sortAlpha }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "poolctl.clusterName" $ }}
  namespace: {{ quote . }}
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
kind: RoleBinding
metadata:
  name: {{ include "poolctl.clusterName" $ }}
  namespace: {{ quote . }}
  labels:
    {{- include "poolctl.selector" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "poolctl.clusterName" $ }}
subjects:
  {{- include "poolctl.subjects" $ | nindent 2 }}
{{- end }}
