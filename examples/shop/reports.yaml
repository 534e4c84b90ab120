# Two pods that wait for a node.
apiVersion: v1
kind: Pod
metadata: {name: report-1, namespace: data, labels: {app: report}}
spec:
  containers: [{name: report, image: example.com/report, resources: {requests: {cpu: 3500m, memory: 8Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: report-2, namespace: data, labels: {app: report}}
spec:
  containers: [{name: report, image: example.com/report, resources: {requests: {cpu: 3500m, memory: 8Gi}}}]
