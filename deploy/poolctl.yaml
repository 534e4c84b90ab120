# Made from the Helm chart by `python -m tests.deploy.chart`. Change it with kustomize patches.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: poolctl.poolctl
  labels:
    app.kubernetes.io/name: poolctl
value: 1000000000
description: The highest that is not a system class. On a full cluster, poolctl must run before it can add room.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: poolctl
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitygroups.poolctl.io
  labels:
    app.kubernetes.io/name: poolctl
  annotations:
    # Deleting the definition would delete every team's reservations.
    helm.sh/resource-policy: keep
spec:
  group: poolctl.io
  scope: Namespaced
  names:
    kind: CapacityGroup
    plural: capacitygroups
    singular: capacitygroup
    shortNames: [capgroup]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.pool}
        - {name: Reserved, type: integer, jsonPath: .status.reserved}
        - {name: Used, type: integer, jsonPath: .status.used}
        - {name: Lent, type: integer, jsonPath: .status.lent}
        - {name: Missing, type: integer, jsonPath: .status.missing}
        - {name: Idle Cost, type: number, jsonPath: .status.idleCostPerHour}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Room that poolctl keeps free for the pods of this namespace.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name must be at most 63 characters, so that a pod's label can hold it
          properties:
            spec:
              description: How many slots to reserve, of what shape, and for which pods.
              type: object
              required: [pool, count, resources]
              properties:
                pool:
                  description: The pool that holds the slots. It must have teamReservations in poolctl's config.
                  type: string
                  pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                count:
                  description: How many slots are reserved, used or not, while no schedule is open.
                  type: integer
                  minimum: 0
                  maximum: 10000
                resources:
                  description: 'The shape of one slot, such as {cpu: 2, memory: 4Gi}. Write half a cpu as 500m.'
                  type: object
                  maxProperties: 32
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    maxLength: 40
                    pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                  x-kubernetes-validations:
                    - rule: self.exists(name, !(string(self[name]) in ['0', '0m', '0Mi', '0Gi']))
                      message: 'must ask for some resource, like {cpu: 2, memory: 4Gi}'
                    - rule: >-
                        self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods']
                        || name.startsWith('hugepages-') || name.contains('/'))
                      message: a resource is cpu, memory, ephemeral-storage, hugepages-SIZE, or has a domain, like nvidia.com/gpu
                    - rule: "!('memory' in self) || !string(self['memory']).endsWith('m')"
                      message: memory that ends in m is in thousandths of a byte; did you mean Mi?
                podSelector:
                  description: >-
                    The pods of this namespace that draw on it; {} selects all. Without one, only pods whose label
                    poolctl.io/capacity-group names it do.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, minLength: 1, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 256
                            items: {type: string, maxLength: 63}
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                nodeSelector:
                  description: The labels that a slot's node must have, as for a pod.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: string
                    pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                tolerations:
                  description: The taints that a slot's node may have, as for a pod.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      key: {type: string, maxLength: 317}
                      operator: {type: string, enum: [Equal, Exists]}
                      value: {type: string, maxLength: 63}
                      effect: {type: string, enum: ['', NoSchedule, PreferNoSchedule, NoExecute]}
                      tolerationSeconds: {type: integer}
                    x-kubernetes-validations:
                      - rule: >-
                          has(self.operator) && self.operator == 'Exists'
                          ? !has(self.value) || self.value == '' : has(self.key) && self.key != ''
                        message: the operator Exists takes no value, and any other toleration needs a key
                zoneBalance:
                  description: Whether to spread the idle slots evenly over the pool's zones.
                  type: boolean
                schedules:
                  description: Windows in which another count holds. Of several that are open, the last one counts.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    required: [start, duration, count]
                    properties:
                      start:
                        description: When it opens, as a crontab time such as "30 7 * * 1-5". Allow time for nodes to boot.
                        type: string
                        maxLength: 256
                        pattern: '^\s*(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4})\s*$'
                      duration:
                        description: How long it stays open, such as 90m or 10h.
                        type: string
                        maxLength: 64
                        pattern: '^([0-9]+(\.[0-9]+)? ?(ms|[dhms]) ?)+$'
                      timeZone:
                        description: Such as Europe/Berlin. The default is UTC.
                        type: string
                        pattern: '^[A-Za-z][-+A-Za-z0-9_/]{0,63}$'
                      count: {type: integer, minimum: 0, maximum: 10000}
            status:
              description: The reservation as it stands, on nodes that are Ready. poolctl writes it.
              type: object
              properties:
                reserved: {type: integer, description: The slots that are reserved at present.}
                used: {type: integer, description: "The slots that its pods use, in whole or in part."}
                lent: {type: integer, description: The idle slots that best-effort pods have borrowed.}
                missing: {type: integer, description: The unused slots that have no room.}
                idleCostPerHour: {type: number, description: What the idle slots cost. Absent where a price is unknown.}
                usedResources:
                  description: What its pods request, as far as the reservation covers them.
                  type: object
                  additionalProperties: {type: string}
                acceptedSpec:
                  description: The spec that is in force, as JSON. After an edit has been refused, it is the earlier one.
                  type: string
                controller: {type: string, description: The namespace of the poolctl that wrote this.}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ['True', 'False', Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolctl.poolctl
  labels:
    app.kubernetes.io/name: poolctl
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
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests/status]
    verbs: [patch]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch]
  - apiGroups: [poolctl.io]
    resources: [capacitygroups]
    verbs: [list, watch]
  - apiGroups: [poolctl.io]
    resources: [capacitygroups/status]
    verbs: [patch]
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
  # Taints, labels and timers; and the Node that a removed machine leaves behind.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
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
---
# No team may write a status: it records what poolctl has accepted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolctl.poolctl.capacitygroups-edit
  labels:
    app.kubernetes.io/name: poolctl
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [poolctl.io]
    resources: [capacitygroups]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# No team may write a status: it records what poolctl has accepted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolctl.poolctl.capacitygroups-view
  labels:
    app.kubernetes.io/name: poolctl
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [poolctl.io]
    resources: [capacitygroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolctl.poolctl
  labels:
    app.kubernetes.io/name: poolctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: poolctl.poolctl
subjects:
  - kind: ServiceAccount
    name: poolctl
    namespace: "poolctl"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [poolctl-pauses, poolctl-simulated, poolctl-state]
    verbs: [get, update]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: poolctl
subjects:
  - kind: ServiceAccount
    name: poolctl
    namespace: "poolctl"
---
apiVersion: v1
kind: Service
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
spec:
  selector:
    app.kubernetes.io/name: poolctl
  ports:
    - name: http
      port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poolctl
  namespace: "poolctl"
  labels:
    app.kubernetes.io/name: poolctl
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: poolctl
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolctl
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
    spec:
      serviceAccountName: poolctl
      priorityClassName: "poolctl.poolctl"
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      dnsPolicy: ClusterFirst
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        # Only poolctl lifts the hold, so it must be able to start where every node is held.
        - key: poolctl.io/hold
          operator: Exists
          effect: NoSchedule
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: poolctl
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: poolctl
      containers:
        - name: poolctl
          image: "poolctl:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/poolctl/config.yaml
            - --namespace=$(POD_NAMESPACE)
            - --listen=0.0.0.0:8080
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 8080
          # Planning for a large cluster can keep the process busy for seconds, hence the patience.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 500m
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            # The whole folder: a file mounted with subPath would never change.
            - name: config
              mountPath: /etc/poolctl
              readOnly: true
            # The Kubernetes client unpacks a kubeconfig's certificates here.
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: "poolctl"
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
