# The least that plans and runs: one pool with one node group.
# The simulated provider makes Node objects with no machine behind them, so use it only on a test cluster.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
machineTypes:
  - name: m6i.2xlarge
    allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
    pricePerHour: 0.384
pools:
  - name: main
    nodeGroups:
      - name: main-a
        machineType: m6i.2xlarge
        zone: us-east-1a
        maxSize: 20
        provider: {type: simulated}
