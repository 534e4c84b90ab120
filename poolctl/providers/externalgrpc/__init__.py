"""Servers of Cluster Autoscaler's external gRPC protocol. Needs the extra `grpc`."""
