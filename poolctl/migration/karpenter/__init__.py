"""Pools, ec2 groups and launch templates from Karpenter's NodePools and EC2NodeClasses."""
