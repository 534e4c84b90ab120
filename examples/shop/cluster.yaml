# The cluster of docs/walkthrough.md, as a dump that is cut down to the fields that matter.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-1
      creationTimestamp: "2026-01-05T09:00:00Z"
      labels: &labels
        eks.amazonaws.com/nodegroup: general
        node.kubernetes.io/instance-type: m6i.xlarge
        topology.kubernetes.io/zone: us-east-1a
    status: &status
      allocatable: {cpu: 3920m, memory: 14162Mi, pods: 58}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-2
      creationTimestamp: "2026-01-05T09:00:00Z"
      labels: *labels
    status: *status
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-3
      creationTimestamp: "2026-01-05T09:00:00Z"
      labels: *labels
    status: *status
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-4
      creationTimestamp: "2026-01-05T09:00:00Z"
      labels: *labels
    status: *status
  - apiVersion: v1
    kind: Pod
    metadata: &web
      name: web-1
      namespace: shop
      labels: {app: web}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
    spec: &web-spec
      nodeName: node-1
      containers: [{name: web, image: example.com/web, resources: {requests: {cpu: 1, memory: 2Gi}}}]
    status: &running {phase: Running, conditions: [{type: Ready, status: "True"}]}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *web, name: web-2}, spec: {<<: *web-spec, nodeName: node-2}, status: *running}
  - {apiVersion: v1, kind: Pod, metadata: {<<: *web, name: web-3}, spec: {<<: *web-spec, nodeName: node-3}, status: *running}
  - apiVersion: v1
    kind: Pod
    metadata: &api
      name: api-1
      namespace: shop
      labels: {app: api}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
    spec: &api-spec
      nodeName: node-1
      containers: [{name: api, image: example.com/api, resources: {requests: {cpu: 1500m, memory: 4Gi}}}]
    status: *running
  - {apiVersion: v1, kind: Pod, metadata: {<<: *api, name: api-2}, spec: {<<: *api-spec, nodeName: node-2}, status: *running}
  - apiVersion: v1
    kind: Pod
    metadata: &cache
      name: cache-1
      namespace: data
      labels: {app: cache}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cache, uid: cache, controller: true}]
    spec: &cache-spec
      nodeName: node-4
      containers: [{name: cache, image: example.com/cache, resources: {requests: {cpu: 500m, memory: 2Gi}}}]
      volumes: [{name: scratch, emptyDir: {}}]
    status: *running
