"""A real gRPC server for the external provider protocol.

It reads and writes messages by field number, sharing no definition with the client under test.
"""

import datetime
import ipaddress
import itertools
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

RUNNING, CREATING, DELETING = 1, 2, 3
_SERVICE = "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"
_IDS = itertools.count(1)  # shared, since groups that list the same machine overlap
_WRITES = ("NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes")


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def encode(*fields):
    """A message from (number, value) pairs."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += _varint(number << 3), _varint(value)
        elif isinstance(value, float):
            parts += _varint(number << 3 | 1), struct.pack("<d", value)
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += _varint(number << 3 | 2), _varint(len(content)), content
    return b"".join(parts)


def decode(message, number):
    return [each.data for each in UnknownFieldSet(Empty.FromString(message)) if each.field_number == number]


def encode_node(labels, taints, capacity, allocatable):
    def amounts(number, quantities):
        return [(number, encode((1, name), (2, encode((1, text))))) for name, text in quantities.items()]

    metadata = encode((1, "template"), *((11, encode((1, key), (2, value))) for key, value in labels.items()))
    spec = encode(*((5, encode(*enumerate(taint, 1))) for taint in taints))
    return encode((1, metadata), (2, spec), (3, encode(*amounts(1, capacity), *amounts(2, allocatable))))


@dataclass
class Group:
    minimum: int
    maximum: int
    size: int = 0
    instances: dict = field(default_factory=dict)  # the state and error code of each, by id
    in_stock: bool = True
    lists_failures: bool = True
    template: bytes | None = None  # the whole response
    options: bytes | None = None


class ProviderServer(grpc.GenericRpcHandler):
    """Like many real servers, it lowers the size on every DeleteNodes, even for an instance that is already going."""

    def __init__(self, certificates=None):
        self.groups = {}
        self.calls = []
        self.deleted = []
        self.errors = {}  # by call, the status of its next answer
        self.price = None  # of any node, by the hour
        self.period_fields = 4, 5  # where a request for a price has its start and end
        self.lagging = False  # deleted instances stay running
        self.stale_size = None  # reported in place of every group's size
        self.stall = None  # "before" or "after" its effect, the next write outlasts its deadline
        self.resume = threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(8), handlers=[self])
        self._options = {}
        if certificates:
            own = [(certificates.read("server.key"), certificates.read("server.crt"))]
            credentials = grpc.ssl_server_credentials(own, certificates.read("ca.crt"), require_client_auth=True)
            self.address = f"127.0.0.1:{self._server.add_secure_port('127.0.0.1:0', credentials)}"
            self._options["tls"] = certificates.client
        else:
            self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def close(self):
        self.resume.set()
        self._server.stop(0).wait()

    def block(self, name, **options):
        return {
            "type": "externalgrpc",
            "address": self.address,
            "id": name,
            "timeout": "2s",
            **self._options,
            **options,
        }

    def add_group(self, name, machines=0, minimum=0, maximum=10, **fields):
        self.groups[name] = Group(minimum, maximum, **fields)
        self._add(self.groups[name], machines)
        return self.block(name)

    def size(self, name):
        return self.groups[name].size

    def machines(self, name):
        return [each for each, (state, _) in self.groups[name].instances.items() if state == RUNNING]

    def lose_next_answer(self):
        self.stall = "after"

    def run_out_of_stock(self, name):
        self.groups[name].in_stock = False

    def service(self, details):
        name = details.method.removeprefix(_SERVICE)
        if not hasattr(self, name):
            return None

        def handle(request, context):
            self.calls.append(name)
            stall = None
            if name in _WRITES:
                stall, self.stall = self.stall, None
            if name in self.errors:
                context.abort(self.errors.pop(name), "the cloud said no")
            if stall == "before":
                self.resume.wait()
            response = getattr(self, name)(request, context)
            if stall == "after":
                self.resume.wait()
            return response or b""

        return grpc.unary_unary_rpc_method_handler(handle)

    def _add(self, group, count):
        group.size += count
        for _ in range(count):
            if group.in_stock:
                group.instances[f"test://machine-{next(_IDS):06}"] = RUNNING, ""
            elif group.lists_failures:
                group.instances[f"test://placeholder-{next(_IDS):06}"] = CREATING, "STOCKOUT"

    def _group(self, request, number):
        return self.groups[decode(request, number)[0].decode()]

    def Refresh(self, request, context):
        pass

    def NodeGroups(self, request, context):
        return encode(
            *((1, encode((1, name), (2, g.minimum), (3, g.maximum), (4, "debug"))) for name, g in self.groups.items())
        )

    def NodeGroupTargetSize(self, request, context):
        return encode((1, self._group(request, 1).size if self.stale_size is None else self.stale_size))

    def NodeGroupNodes(self, request, context):
        def status(state, code):
            return encode(
                (1, state), (2, encode((1, code), (2, code and "no sufficient capacity"), (3, int(bool(code)))))
            )

        instances = self._group(request, 1).instances
        return encode(*((1, encode((1, each), (2, status(*about)))) for each, about in instances.items()))

    def NodeGroupTemplateNodeInfo(self, request, context):
        return self._group(request, 1).template or context.abort(grpc.StatusCode.UNIMPLEMENTED, "no template")

    def NodeGroupGetOptions(self, request, context):
        options = self._group(request, 1).options
        return encode((1, decode(request, 2)[0] if options is None else options))

    def PricingNodePrice(self, request, context):
        if self.price is None:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "no prices")
        start, end = (decode(decode(request, number)[0], 1)[0] for number in self.period_fields)
        return encode((1, self.price * (end - start) / 3600))

    def NodeGroupIncreaseSize(self, request, context):
        self._add(self._group(request, 2), decode(request, 1)[0])

    def NodeGroupDecreaseTargetSize(self, request, context):
        group, delta = self._group(request, 2), decode(request, 1)[0] - 2**64
        if group.size + delta < sum(state != DELETING for state, _ in group.instances.values()):
            context.abort(grpc.StatusCode.UNKNOWN, "attempt to delete existing nodes")
        group.size += delta

    def NodeGroupDeleteNodes(self, request, context):
        group = self._group(request, 2)
        for node in decode(request, 1):
            self.deleted.append(node)
            group.size -= 1
            if not self.lagging:
                group.instances[decode(node, 1)[0].decode()] = DELETING, ""


class Certificates:
    """An authority, with a server and a client that it vouches for."""

    def __init__(self, folder):
        self._folder = folder
        self._authority = ec.generate_private_key(ec.SECP256R1())
        self._issue("ca", self._authority, x509.BasicConstraints(ca=True, path_length=None))
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        for name in ("server", "client"):
            self._issue(name, ec.generate_private_key(ec.SECP256R1()), loopback)
        self.client = {"cacert": f"{folder}/ca.crt", "cert": f"{folder}/client.crt", "key": f"{folder}/client.key"}

    def read(self, name):
        return (self._folder / name).read_bytes()

    def _issue(self, name, key, extension):
        now, day, pem = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1), serialization.Encoding.PEM
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        certificate = builder.add_extension(extension, critical=False).sign(self._authority, hashes.SHA256())
        (self._folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self._folder / f"{name}.key").write_bytes(private)
