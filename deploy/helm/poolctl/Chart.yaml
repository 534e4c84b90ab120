apiVersion: v2
name: poolctl
description: A Kubernetes node autoscaler and resource-pool capacity controller
type: application
version: 0.2.0
appVersion: 0.2.0
