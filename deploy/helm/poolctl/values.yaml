# docs/install.md explains these. A key that is not listed here is refused.

image:
  repository: poolctl  # build the Dockerfile and push it to your own registry
  tag: ""              # the chart's appVersion by default
  digest: ""           # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The AutoscalerConfig: pass a file with `--set-file config=pools.yaml`, or write it here as YAML.
# With none, poolctl manages no node. A change is picked up with no restart.
config:
# Or the name of a ConfigMap of yours, with the config under the key config.yaml.
existingConfigMap: ""

# Shadow another autoscaler: one replica that plans and writes nothing, with read-only roles.
dryRun: false
# For test clusters only: the simulated provider's nodes swallow real pods. Adds the right to create Nodes.
allowSimulated: false
# The rights that the config's settings.successorFirst needs: to read Deployments, and to patch pods.
successorFirst: false
# The right to read Coscheduling's and Volcano's PodGroups, so that each gets all of its nodes or none.
podGroups: true
# The rights to read ProvisioningRequests and PodTemplates, and to answer the requests. Turn them off while another
# autoscaler answers.
provisioningRequests: true
# The CapacityGroup resource, the roles with which teams use it, and poolctl's rights to it. A pool takes such
# reservations only if the config gives it teamReservations.
teamReservations: true
# The rights to read Cluster Autoscaler's CapacityBuffers and their PodTemplates, which are then kept as headroom.
capacityBuffers: true
verbose: false

serviceAccount:
  annotations: {}      # such as eks.amazonaws.com/role-arn

# Providers' credentials and settings, written as in a container.
env: []
envFrom: []
# Secrets to mount, such as gRPC TLS files or a kubeconfig. Each appears in /etc/poolctl-secrets/NAME/.
secretMounts: []

clusterApi:
  # Where to grant rights on Cluster API's objects, besides the namespaces that `config` names.
  namespaces: []
  # The kinds in infrastructure.cluster.x-k8s.io that describe the machines of an empty group.
  infrastructureResources:
    - awsmachinepools
    - awsmachinetemplates
    - azuremachinepools
    - azuremachinetemplates
    - devmachinetemplates
    - dockermachinetemplates
    - gcpmachinetemplates
    - openstackmachinetemplates
    - vspheremachinetemplates

replicas: 2
resources:
  # No CPU limit: a throttled leader is late to renew its Lease.
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}
priorityClassName: ""  # the chart makes its own by default
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []        # besides the one for poolctl.io/hold
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
dnsPolicy: ClusterFirst
extraVolumes: []
extraVolumeMounts: []

listen: 0.0.0.0        # "::" in an IPv6 cluster
networkPolicy:
  enabled: false       # the dashboard has no login; this admits only `from` to it and to the metrics
  from: []

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for the sidecar of Grafana's chart, which looks for this label.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
