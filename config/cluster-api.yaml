# Cluster API MachineDeployments. What a new node offers is learnt from each group's nodes or, from zero, from its
# capacity annotations, so no machine types are listed.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
pools:
  - name: workers
    nodeGroups:
      - name: small
        pricePerHour: 0.10
        maxSize: 30
        provider: {type: clusterapi, kind: MachineDeployment, namespace: prod, name: workers-small}
      - name: large
        pricePerHour: 0.36
        maxSize: 10
        provider: {type: clusterapi, kind: MachineDeployment, namespace: prod, name: workers-large}
