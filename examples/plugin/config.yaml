apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  predicates:
    enable:
      - MinimumDriver
      - {name: SingleTenant, args: {label: tenant}}
machineTypes:
  - {name: old, allocatable: {cpu: 8, memory: 32Gi}, pricePerHour: 0.3, labels: {example.com/driver: "535.183"}}
  - {name: new, allocatable: {cpu: 8, memory: 32Gi}, pricePerHour: 0.4, labels: {example.com/driver: "550.127"}}
pools:
  - name: main
    nodeGroups:
      - {name: old, machineType: old, maxSize: 10}
      - {name: new, machineType: new, maxSize: 10}
