# For replaying Alibaba's GPU trace (docs/simulate.md). Prices are us-east-1's, on demand, of 2026-07-20.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
machineTypes:
  - {name: c6i.2xlarge, allocatable: {cpu: 7910m, memory: 14162Mi, pods: 58}, pricePerHour: 0.34}
  - {name: c6i.8xlarge, allocatable: {cpu: 31850m, memory: 57691Mi, pods: 234}, pricePerHour: 1.36}
  - {name: c6i.24xlarge, allocatable: {cpu: 95690m, memory: 173400Mi, pods: 737}, pricePerHour: 4.08}
  - {name: m6i.2xlarge, allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}, pricePerHour: 0.384}
  - {name: m6i.8xlarge, allocatable: {cpu: 31850m, memory: 118312Mi, pods: 234}, pricePerHour: 1.536}
  - {name: m6i.24xlarge, allocatable: {cpu: 95690m, memory: 355262Mi, pods: 737}, pricePerHour: 4.608}
  - {name: r6i.2xlarge, allocatable: {cpu: 7910m, memory: 59627Mi, pods: 58}, pricePerHour: 0.504}
  - {name: r6i.8xlarge, allocatable: {cpu: 31850m, memory: 239554Mi, pods: 234}, pricePerHour: 2.016}
  - {name: r6i.24xlarge, allocatable: {cpu: 95690m, memory: 718987Mi, pods: 737}, pricePerHour: 6.048}
  - {name: g4dn.2xlarge, allocatable: {cpu: 7910m, memory: 29636Mi, pods: 29, nvidia.com/gpu: 1}, pricePerHour: 0.752}
  - {name: g4dn.4xlarge, allocatable: {cpu: 15890m, memory: 59946Mi, pods: 29, nvidia.com/gpu: 1}, pricePerHour: 1.204}
  - {name: g4dn.8xlarge, allocatable: {cpu: 31850m, memory: 120248Mi, pods: 58, nvidia.com/gpu: 1}, pricePerHour: 2.176}
  - {name: g4dn.12xlarge, allocatable: {cpu: 47810m, memory: 178933Mi, pods: 234, nvidia.com/gpu: 4}, pricePerHour: 3.912}
  - {name: g4dn.metal, allocatable: {cpu: 95690m, memory: 355262Mi, pods: 737, nvidia.com/gpu: 8}, pricePerHour: 7.824}
  - {name: g5.48xlarge, allocatable: {cpu: 191450m, memory: 723299Mi, pods: 345, nvidia.com/gpu: 8}, pricePerHour: 16.288}
pools:
  - name: main
    nodeGroups:
      - {name: c6i-2xlarge, machineType: c6i.2xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: c6i-8xlarge, machineType: c6i.8xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: c6i-24xlarge, machineType: c6i.24xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: m6i-2xlarge, machineType: m6i.2xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: m6i-8xlarge, machineType: m6i.8xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: m6i-24xlarge, machineType: m6i.24xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: r6i-2xlarge, machineType: r6i.2xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: r6i-8xlarge, machineType: r6i.8xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: r6i-24xlarge, machineType: r6i.24xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: g4dn-2xlarge, machineType: g4dn.2xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: g4dn-4xlarge, machineType: g4dn.4xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: g4dn-8xlarge, machineType: g4dn.8xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: g4dn-12xlarge, machineType: g4dn.12xlarge, zone: us-east-1a, provider: {type: simulated}}
      - {name: g4dn-metal, machineType: g4dn.metal, zone: us-east-1a, provider: {type: simulated}}
      - {name: g5-48xlarge, machineType: g5.48xlarge, zone: us-east-1a, provider: {type: simulated}}
