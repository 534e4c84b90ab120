# Two nodes, each with a copy of shop/web. A third copy and a report are waiting.
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {kubernetes.io/hostname: node-1, poolctl.io/node-group: general}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels: {kubernetes.io/hostname: node-2, poolctl.io/node-group: general}
status:
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: web-1, labels: {app: web}}
spec:
  nodeName: node-1
  containers: [{name: web, image: example.com/web, resources: {requests: {cpu: 6, memory: 4Gi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: web-2, labels: {app: web}}
spec:
  nodeName: node-2
  containers: [{name: web, image: example.com/web, resources: {requests: {cpu: 2, memory: 4Gi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: web-3, labels: {app: web}}
spec:
  containers: [{name: web, image: example.com/web, resources: {requests: {cpu: 2, memory: 4Gi}}}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: report}
spec:
  containers: [{name: report, image: example.com/report, resources: {requests: {cpu: 1, memory: 2Gi}}}]
