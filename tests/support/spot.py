"""An Auto Scaling group and an SQS queue in moto, with the group's machines registered as Nodes."""

import json
import time

import boto3

from poolctl.model.times import format_time
from poolctl.testing import a_node, a_pod

QUEUE = "notices"


class SpotGroup:
    """`moto` is the stand-in. Each of the group's nodes runs a pod that fills it."""

    def __init__(self, moto, api, machines):
        self.moto, self.sqs = moto, boto3.client("sqs", endpoint_url=moto.url)
        self.block = moto.add_group("spot", machines, maximum=2 * machines + 1)
        self.queue = self.sqs.create_queue(QueueName=QUEUE)["QueueUrl"]
        self.instances = []
        for machine in moto.machines("spot"):
            self.instances.append(name := machine.rpartition("/")[2])
            api.create(a_node(name, pool="main", group="spot", zone="us-east-1a", providerID=machine))
            api.create(a_pod(f"on-{name}", cpu=3, node=name))

    def config(self, **settings):
        return {
            "apiVersion": "poolctl.io/v1",
            "kind": "AutoscalerConfig",
            "settings": {"interruptionQueue": QUEUE, **settings},
            "pools": [{"name": "main", "nodeGroups": [{"name": "spot", "provider": self.block}]}],
        }

    def warn(self, instance):
        head = {"version": "0", "source": "aws.ec2", "detail-type": "EC2 Spot Instance Interruption Warning"}
        self.send(json.dumps(head | {"time": format_time(time.time()), "detail": {"instance-id": instance}}))

    def send(self, body):
        self.sqs.send_message(QueueUrl=self.queue, MessageBody=body)

    def queued(self):
        """How many messages are visible, and how many have been received but not deleted."""
        found = self.sqs.get_queue_attributes(QueueUrl=self.queue, AttributeNames=["All"])["Attributes"]
        return int(found["ApproximateNumberOfMessages"]), int(found["ApproximateNumberOfMessagesNotVisible"])
