apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  evictableLocalVolumes: [scratch]  # the cache may lose its files
  maxConcurrentDrains: 2
machineTypes:
  - name: m6i.xlarge
    allocatable: {cpu: 3920m, memory: 14162Mi, pods: 58}
    pricePerHour: 0.192
pools:
  - name: general
    nodeGroups:
      - name: general
        machineType: m6i.xlarge
        zone: us-east-1a
        minSize: 1
        maxSize: 10
        nodeSelector: {eks.amazonaws.com/nodegroup: general}
        provider: {type: aws, autoScalingGroup: shop-general}
