{{- if and .Values.teamReservations (not .Values.dryRun) }}
{{- /* A cluster has one definition, however many releases it has. The first to bring it keeps it up to date. */}}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "capacitygroups.poolctl.io" }}
{{- if or (not $found) (eq (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) .Release.Namespace) }}
---
{{ .Files.Get "capacity-group-crd.yaml" }}
{{- end }}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
---
# No team may write a status: it records what poolctl has accepted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "poolctl.clusterName" $ }}.capacitygroups-{{ $role }}
  labels:
    {{- include "poolctl.selector" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
    {{- if eq $role "edit" }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [poolctl.io]
    resources: [capacitygroups]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
