# With no pools, poolctl manages no node. `poolctl init` writes a config from your cluster.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
pools: []
