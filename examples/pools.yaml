apiVersion: poolctl.io/v1
kind: AutoscalerConfig
machineTypes:
  - {name: m6i.2xlarge, allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}, pricePerHour: 0.384}
pools:
  - name: main
    nodeGroups:
      - {name: general, machineType: m6i.2xlarge, maxSize: 10}
