# A shared pool with reserved room for two teams, a buffer for their overflow, and more headroom in office hours.
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  trough: {priorityClasses: [best-effort-evictable]}   # these pods borrow whatever is idle
machineTypes:
  - name: m6i.2xlarge
    allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
    pricePerHour: 0.384
pools:
  - name: shared
    maxSize: 100
    headroom: {resources: {cpu: 2, memory: 4Gi}, min: 1, max: 3}
    schedules:
      - start: "0 8 * * 1-5"
        duration: 10h
        timeZone: Europe/Berlin
        scaleDown: empty
        headroom: {resources: {cpu: 2, memory: 4Gi}, min: 6, max: 10}
    nodeGroups:
      - {name: shared-a, machineType: m6i.2xlarge, zone: eu-central-1a, provider: {type: simulated}}
      - {name: shared-b, machineType: m6i.2xlarge, zone: eu-central-1b, provider: {type: simulated}}
capacityGroups:
  - {name: checkout, pool: shared, count: 10, resources: {cpu: 2, memory: 4Gi}, namespaces: [shop], zoneBalance: true}
  - {name: search, pool: shared, count: 4, resources: {cpu: 1, memory: 8Gi}}
  - {name: spare, pool: shared, count: 2, resources: {cpu: 2, memory: 4Gi}, buffer: true}
