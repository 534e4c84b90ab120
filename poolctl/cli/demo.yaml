# The config of the built-in example, whose cluster is in demo.py.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
machineTypes:
  - {name: m6i.xlarge, allocatable: {cpu: 3920m, memory: 14162Mi, pods: 58}, pricePerHour: 0.192}
  - {name: m6i.2xlarge, allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}, pricePerHour: 0.384}
  - {name: c6i.2xlarge, allocatable: {cpu: 7910m, memory: 14162Mi, pods: 58}, pricePerHour: 0.34}
  - {name: g4dn.xlarge, allocatable: {cpu: 3920m, memory: 14481Mi, pods: 29, nvidia.com/gpu: 1}, pricePerHour: 0.526}
pools:
  - name: general
    maxSize: 20
    scaleDown: underused
    nodeGroups:
      - {name: general-a, machineType: m6i.2xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: general-b, machineType: m6i.2xlarge, zone: us-east-1b, provider: {type: simulated}}
      - {name: compute-b, machineType: c6i.2xlarge, zone: us-east-1b, provider: {type: simulated}}
  - name: batch
    taints: [{key: batch, effect: NoSchedule}]
    maxConcurrentDrains: 2
    nodeGroups:
      - {name: batch-a, machineType: m6i.xlarge, zone: us-east-1a, maxSize: 10, provider: {type: simulated}}
  - name: gpu
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    nodeGroups:
      - {name: gpu-a, machineType: g4dn.xlarge, zone: us-east-1a, maxSize: 4, provider: {type: simulated}}
capacityGroups:
  - {name: checkout, pool: general, count: 4, resources: {cpu: 2, memory: 4Gi}, namespaces: [shop]}
