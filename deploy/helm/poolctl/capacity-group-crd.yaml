apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitygroups.poolctl.io
  labels:
    app.kubernetes.io/name: poolctl
  annotations:
    # Deleting the definition would delete every team's reservations.
    helm.sh/resource-policy: keep
spec:
  group: poolctl.io
  scope: Namespaced
  names:
    kind: CapacityGroup
    plural: capacitygroups
    singular: capacitygroup
    shortNames: [capgroup]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.pool}
        - {name: Reserved, type: integer, jsonPath: .status.reserved}
        - {name: Used, type: integer, jsonPath: .status.used}
        - {name: Lent, type: integer, jsonPath: .status.lent}
        - {name: Missing, type: integer, jsonPath: .status.missing}
        - {name: Idle Cost, type: number, jsonPath: .status.idleCostPerHour}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Room that poolctl keeps free for the pods of this namespace.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name must be at most 63 characters, so that a pod's label can hold it
          properties:
            spec:
              description: How many slots to reserve, of what shape, and for which pods.
              type: object
              required: [pool, count, resources]
              properties:
                pool:
                  description: The pool that holds the slots. It must have teamReservations in poolctl's config.
                  type: string
                  pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                count:
                  description: How many slots are reserved, used or not, while no schedule is open.
                  type: integer
                  minimum: 0
                  maximum: 10000
                resources:
                  description: 'The shape of one slot, such as {cpu: 2, memory: 4Gi}. Write half a cpu as 500m.'
                  type: object
                  maxProperties: 32
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    minimum: 0
                    maxLength: 40
                    pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                  x-kubernetes-validations:
                    - rule: self.exists(name, !(string(self[name]) in ['0', '0m', '0Mi', '0Gi']))
                      message: 'must ask for some resource, like {cpu: 2, memory: 4Gi}'
                    - rule: >-
                        self.all(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods']
                        || name.startsWith('hugepages-') || name.contains('/'))
                      message: a resource is cpu, memory, ephemeral-storage, hugepages-SIZE, or has a domain, like nvidia.com/gpu
                    - rule: "!('memory' in self) || !string(self['memory']).endsWith('m')"
                      message: memory that ends in m is in thousandths of a byte; did you mean Mi?
                podSelector:
                  description: >-
                    The pods of this namespace that draw on it; {} selects all. Without one, only pods whose label
                    poolctl.io/capacity-group names it do.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                        pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, minLength: 1, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            maxItems: 256
                            items: {type: string, maxLength: 63}
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values, and Exists and DoesNotExist take none
                nodeSelector:
                  description: The labels that a slot's node must have, as for a pod.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: string
                    pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$'
                tolerations:
                  description: The taints that a slot's node may have, as for a pod.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      key: {type: string, maxLength: 317}
                      operator: {type: string, enum: [Equal, Exists]}
                      value: {type: string, maxLength: 63}
                      effect: {type: string, enum: ['', NoSchedule, PreferNoSchedule, NoExecute]}
                      tolerationSeconds: {type: integer}
                    x-kubernetes-validations:
                      - rule: >-
                          has(self.operator) && self.operator == 'Exists'
                          ? !has(self.value) || self.value == '' : has(self.key) && self.key != ''
                        message: the operator Exists takes no value, and any other toleration needs a key
                zoneBalance:
                  description: Whether to spread the idle slots evenly over the pool's zones.
                  type: boolean
                schedules:
                  description: Windows in which another count holds. Of several that are open, the last one counts.
                  type: array
                  maxItems: 32
                  items:
                    type: object
                    required: [start, duration, count]
                    properties:
                      start:
                        description: When it opens, as a crontab time such as "30 7 * * 1-5". Allow time for nodes to boot.
                        type: string
                        maxLength: 256
                        pattern: '^\s*(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4})\s*$'
                      duration:
                        description: How long it stays open, such as 90m or 10h.
                        type: string
                        maxLength: 64
                        pattern: '^([0-9]+(\.[0-9]+)? ?(ms|[dhms]) ?)+$'
                      timeZone:
                        description: Such as Europe/Berlin. The default is UTC.
                        type: string
                        pattern: '^[A-Za-z][-+A-Za-z0-9_/]{0,63}$'
                      count: {type: integer, minimum: 0, maximum: 10000}
            status:
              description: The reservation as it stands, on nodes that are Ready. poolctl writes it.
              type: object
              properties:
                reserved: {type: integer, description: The slots that are reserved at present.}
                used: {type: integer, description: "The slots that its pods use, in whole or in part."}
                lent: {type: integer, description: The idle slots that best-effort pods have borrowed.}
                missing: {type: integer, description: The unused slots that have no room.}
                idleCostPerHour: {type: number, description: What the idle slots cost. Absent where a price is unknown.}
                usedResources:
                  description: What its pods request, as far as the reservation covers them.
                  type: object
                  additionalProperties: {type: string}
                acceptedSpec:
                  description: The spec that is in force, as JSON. After an edit has been refused, it is the earlier one.
                  type: string
                controller: {type: string, description: The namespace of the poolctl that wrote this.}
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ['True', 'False', Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer}
