{{- $writes := not .Values.dryRun -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "poolctl.clusterName" . }}
  labels:
    {{- include "poolctl.selector" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # Sparing a Job that an eviction would fail.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  {{- if .Values.successorFirst }}
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  {{- end }}
  {{- if .Values.podGroups }}
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.provisioningRequests }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  {{- if $writes }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- if .Values.capacityBuffers }}
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  {{- end }}
  {{- if or .Values.capacityBuffers .Values.provisioningRequests }}
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.teamReservations }}
  - apiGroups: [poolctl.io]
    resources: [capacitygroups]
    verbs: [list, watch]
  {{- if $writes }}
  - apiGroups: [poolctl.io]
    resources: [capacitygroups/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Planning pods that claim devices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [topologyschedulingpolicies]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # How a command with no --namespace finds the controller.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [poolctl]
    verbs: [list]
  {{- if $writes }}
  # Taints, labels and timers; and the Node that a removed machine leaves behind.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete{{ if .Values.allowSimulated }}, create{{ end }}]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
  {{- if .Values.allowSimulated }}
  # Publishing the devices of simulated nodes.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [create, delete]
  {{- end }}
  # Telling an evicted pod that was not replaced from a workload that has shrunk.
  - apiGroups: [apps]
    resources: [replicasets/scale, statefulsets/scale]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # Nominating pods to the nodes of steered groups.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  {{- if .Values.successorFirst }}
  # Releasing a lone replica from its ReplicaSet, and putting it back.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "poolctl.clusterName" . }}
  labels:
    {{- include "poolctl.selector" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "poolctl.clusterName" . }}
subjects:
  {{- include "poolctl.subjects" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [poolctl-pauses, poolctl-simulated, poolctl-state]
    verbs: [get{{ if $writes }}, update{{ end }}]
  {{- if $writes }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [poolctl]
    verbs: [get, update]
  # Kubernetes cannot limit create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "poolctl.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: poolctl
subjects:
  {{- include "poolctl.subjects" . | nindent 2 }}
