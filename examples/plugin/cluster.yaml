# One node has room for all three waiting pods, but only shop/web-2 may use it.
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {kubernetes.io/hostname: node-1, poolctl.io/node-group: old, example.com/driver: "535.183"}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: web-1, labels: {tenant: shop}}
spec:
  nodeName: node-1
  containers: [{name: main, image: example.com/app, resources: {requests: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: shop, name: web-2, labels: {tenant: shop}}
spec:
  containers: [{name: main, image: example.com/app, resources: {requests: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: blog, name: web-1, labels: {tenant: blog}}
spec:
  containers: [{name: main, image: example.com/app, resources: {requests: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {namespace: lab, name: train-1, labels: {tenant: lab, example.com/driver: "550.54"}}
spec:
  containers: [{name: main, image: example.com/app, resources: {requests: {cpu: 2, memory: 4Gi}}}]
