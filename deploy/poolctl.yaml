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
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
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
          image: "poolctl:0.1.0"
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
