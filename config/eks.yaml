# EKS managed node groups, found by the tags that EKS gives them. Sizes, labels and taints are read from AWS.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  evictableLocalVolumes: ['*']
  evictSystemPods: true
discovery:
  - type: aws
    tags: {k8s.io/cluster-autoscaler/enabled: "", k8s.io/cluster-autoscaler/prod: ""}
machineTypes:
  - {name: m6i.2xlarge, pricePerHour: 0.384}
  - {name: g4dn.xlarge, pricePerHour: 0.526}
pools:
  # The node group gpu joins this pool. Any other gets one of its own.
  - name: gpu
    scaleDown: empty
