# Auto Scaling groups listed by name: of one zone and of several, spot beside on-demand, and GPUs from zero.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  limits: {nodes: 200, costPerHour: 100}
machineTypes:
  - name: m6i.2xlarge
    allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
    pricePerHour: 0.384
    labels: &amd64 {kubernetes.io/arch: amd64}
    volumeLimits: &ebs {ebs.csi.aws.com: 25}
  - name: c6i.2xlarge
    allocatable: {cpu: 7910m, memory: 14162Mi, pods: 58}
    pricePerHour: 0.34
    labels: *amd64
    volumeLimits: *ebs
  - name: g4dn.xlarge
    allocatable: {cpu: 3920m, memory: 14481Mi, pods: 29, nvidia.com/gpu: 1}
    pricePerHour: 0.526
    labels: *amd64
pools:
  - name: general
    minSize: 2
    zoneBalance: true
    nodeGroups:
      - name: m6i-a
        machineType: m6i.2xlarge
        zone: us-east-1a
        maxSize: 50
        provider: {type: aws, autoScalingGroup: prod-m6i-a}
      - name: m6i-b
        machineType: m6i.2xlarge
        zone: us-east-1b
        maxSize: 50
        provider: {type: aws, autoScalingGroup: prod-m6i-b}
  - name: spot
    taints: [{key: spot, effect: NoSchedule}]
    scaleDownAfter: 2m
    nodeGroups:
      # AWS picks the type and the zone, so pods are planned on what both types offer.
      - name: spot-mixed
        machineType: [m6i.2xlarge, c6i.2xlarge]
        zone: [us-east-1a, us-east-1b]
        capacityType: spot
        pricePerHour: 0.15
        maxSize: 80
        provider: {type: aws, autoScalingGroup: prod-spot}
  - name: gpu
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    scaleDown: empty
    nodeGroups:
      - name: g4dn-a
        machineType: g4dn.xlarge
        zone: us-east-1a
        maxSize: 8
        provider: {type: aws, autoScalingGroup: prod-g4dn-a}
