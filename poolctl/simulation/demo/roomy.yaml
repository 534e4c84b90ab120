# As lean.yaml, but with idle room for the next pods, and slower to give nodes back.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
machineTypes:
  - {name: c6i.2xlarge, allocatable: {cpu: 7910m, memory: 14162Mi, pods: 58}, pricePerHour: 0.34}
  - {name: m6i.2xlarge, allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}, pricePerHour: 0.384}
  - {name: g4dn.xlarge, allocatable: {cpu: 3920m, memory: 14481Mi, pods: 29, nvidia.com/gpu: 1}, pricePerHour: 0.526}
pools:
  - name: general
    headroom: {resources: {cpu: 2, memory: 4Gi}, min: 4, max: 6}
    scaleDownAfter: 30m
    nodeGroups:
      - {name: compute-a, machineType: c6i.2xlarge, zone: us-east-1a}
      - {name: compute-b, machineType: c6i.2xlarge, zone: us-east-1b}
      - {name: general-a, machineType: m6i.2xlarge, zone: us-east-1a}
      - {name: general-b, machineType: m6i.2xlarge, zone: us-east-1b}
  - name: gpu
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    nodeGroups:
      - {name: gpu-a, machineType: g4dn.xlarge, zone: us-east-1a}
capacityGroups:
  - {name: checkout, pool: general, count: 4, resources: {cpu: 2, memory: 4Gi}}
