apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  interval: 20s
  youngPodThreshold: 5s
  provisionTimeout: 10m
  unreadyAfter: 30m
  trough: {priorityClasses: [filler], belowPriority: -5}
  predicates:
    enable:
      - PodIsADuplicate
      - {name: CheckNodeLabelPresence, args: {labels: [retiring], presence: false}}
    disable: [NoDiskConflict]
  limits: {nodes: 400, costPerHour: 900, resources: {cpu: 5000}}
  scaleDown: underused
  scaleDownAfter: 7m
  maxConcurrentDrains: 20%
  drainTimeout: 25m
  minimumSaving: 10%
  evictableLocalVolumes: [tmp]
machineTypes:
  - name: small
    allocatable: {cpu: 3920m, memory: 14Gi, pods: 58}
    pricePerHour: 0.2
    labels: {kubernetes.io/arch: amd64}
    volumeLimits: {ebs.csi.aws.com: 25}
  - {name: large, allocatable: {cpu: 16, memory: 64Gi}, pricePerHour: 0.8}
pools:
  - name: main
    minSize: 1
    maxSize: 90
    headroom:
      resources: {cpu: 1, memory: 1Gi}
      min: 1
      max: 3
      nodeSelector: {team: shop}
      tolerations: [{key: shop, operator: Equal, value: "yes", effect: NoSchedule}, {key: brief, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
    zoneBalance: true
    autoScalingEnabled: true
    minimumScaleUpStep: 2
    scaleDown: replace
    scaleDownAfter: 3m
    maxConcurrentDrains: 2
    drainTimeout: 5m
    minimumSaving: 20%
    evictableLocalVolumes: [cache]
    labels: {team: shop}
    taints: [{key: shop, value: "yes", effect: NoSchedule}]
    startupTaints: [example.com/warming]
    schedules:
      - start: 0 8 * * MON-FRI
        duration: 10h
        timeZone: Europe/Berlin
        minSize: 4
        maxSize: 80
        headroom:
          resources: {cpu: 2}
          min: 2
          max: 4
          nodeSelector: {team: shop}
          tolerations: [{key: shop, operator: Equal, value: "yes", effect: NoSchedule}, {key: brief, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
        zoneBalance: false
        autoScalingEnabled: false
        minimumScaleUpStep: 3
        scaleDown: empty
        scaleDownAfter: 1h
        maxConcurrentDrains: 1
        drainTimeout: 1h
        minimumSaving: 50%
        evictableLocalVolumes: [logs]
    nodeGroups:
      - name: simulated
        machineType: small
        zone: a
        capacityType: spot
        priority: 5
        minSize: 1
        maxSize: 30
        pricePerHour: 0.07
        nodeSelector: {example.com/group: simulated}
        labels: {tier: web}
        taints: [{key: spot, value: "yes", effect: PreferNoSchedule}]
        steered: true
        provider: {type: simulated, targetSize: 2, bootTime: 30s, stock: 10}
      - name: aws
        machineType: [small, large]
        zone: [a, b]
        provider: {type: aws, autoScalingGroup: workers, region: us-east-1, timeout: 8s}
      - name: cluster-api
        pricePerHour: 0.3
        provider: {type: clusterapi, kind: MachineSet, namespace: prod, name: workers, kubeconfig: /etc/management, context: main}
      - name: grpc
        machineType: large
        provider:
          type: externalgrpc
          address: provider.kube-system.svc:8086
          id: workers
          timeout: 3s
          tls: {cacert: /etc/tls/ca.crt, cert: /etc/tls/tls.crt, key: /etc/tls/tls.key}
capacityGroups:
  - name: checkout
    pool: main
    count: 3
    resources: {cpu: 1, memory: 2Gi}
    buffer: true
    namespaces: [shop]
    nodeSelector: {team: shop}
    tolerations: [{key: shop, operator: Equal, value: "yes", effect: NoSchedule}, {key: brief, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
    zoneBalance: true
