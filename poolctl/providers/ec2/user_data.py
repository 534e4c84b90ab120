"""The user data of a launch template, with what makes a machine register with its labels and taints.

AL2023 merges the NodeConfig parts of a MIME document in order, so one is added at the end. Bottlerocket reads a single
TOML document, so that is parsed and written again. No user's text is ever pasted into either.
"""

import base64
import email
import gzip
import hashlib
import re
import tomllib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from email.policy import compat32
from typing import Any, ClassVar, NamedTuple

import msgspec
import tomlkit

from poolctl.model.errors import InputError
from poolctl.model.taints import NO_SCHEDULE, Taint
from poolctl.model.yaml_documents import yaml_documents

MAX_BYTES = 16 * 1024  # EC2's limit
_MAX_UNZIPPED = 2**20
_NODE_CONFIG = "application/node.eks.aws"
_BY_FIRST_LINE = {
    b"#!": "text/x-shellscript",
    b"#cloud-config": "text/cloud-config",
    b"#cloud-boothook": "text/cloud-boothook",
}
# The kubelet will not start if it is asked for another label in Kubernetes' own domains.
_RESERVED = re.compile(r"(?!(?:.*\.)?(?:node|kubelet)\.kubernetes\.io/)(?:.*\.)?(?:kubernetes|k8s)\.io/")
# Only Karpenter would take it off.
_UNREGISTERED = "karpenter.sh/unregistered"


class Cluster(NamedTuple):
    """What a machine needs in order to join. A part that is not known is empty."""

    name: str = ""
    endpoint: str = ""
    certificate: str = ""
    service_cidr: str = ""


class UserData(ABC):
    """What the template's own user data says. Reading it raises ValueError."""

    kubelet_disk: ClassVar[str] = ""  # empty: the image's root device
    needs: ClassVar[tuple[str, ...]] = ()  # the parts of Cluster

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.cluster = Cluster()
        self.labels: dict[str, str] = {}
        self.taints: list[Taint] = []
        self.max_pods: int | None = None

    @property
    def can_join(self) -> bool:
        return all(getattr(self.cluster, part) for part in self.needs)

    def merged(self, labels: Mapping[str, str], taints: Iterable[Taint], cluster: Cluster) -> str:
        """In base64. The arguments beat the template's labels and taints, and only fill gaps in its cluster."""
        every = {(each.key, each.effect): each for each in (*self.taints, *taints) if each.key != _UNREGISTERED}
        allowed = {key: value for key, value in sorted(labels.items()) if not _RESERVED.match(key)}
        cluster = Cluster(*(own or given for own, given in zip(self.cluster, cluster, strict=True)))
        content = self._merged(allowed, list(every.values()), cluster)
        if len(content) > MAX_BYTES:
            content = gzip.compress(content, mtime=0)
        if len(content) > MAX_BYTES:
            raise ValueError(f"with the labels and taints, it is larger than EC2's limit of {MAX_BYTES // 1024} KiB")
        return base64.b64encode(content).decode()

    @abstractmethod
    def _merged(self, labels: dict[str, str], taints: list[Taint], cluster: Cluster) -> bytes: ...


class Custom(UserData):
    def _merged(self, labels: dict[str, str], taints: list[Taint], cluster: Cluster) -> bytes:
        return self.content


class _ClusterDetails(msgspec.Struct, rename="camel"):
    name: str = ""
    api_server_endpoint: str = ""
    certificate_authority: str = ""
    cidr: str = ""


class _KubeletConfig(msgspec.Struct, rename="camel"):
    max_pods: int | None = None
    register_with_taints: list[Taint] | None = None


class _Kubelet(msgspec.Struct):
    config: _KubeletConfig | None = None
    flags: list[str] | None = None


class _Spec(msgspec.Struct):
    cluster: _ClusterDetails | None = None
    kubelet: _Kubelet | None = None


class _NodeConfig(msgspec.Struct):
    spec: _Spec | None = None


class Al2023(UserData):
    needs = Cluster._fields

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._parts = list(_mime_parts(content))
        self._taints_by_flag = False
        flags = []
        for spec in self._node_configs():
            said = msgspec.structs.astuple(spec.cluster or _ClusterDetails())
            self.cluster = Cluster(*(new or old for new, old in zip(said, self.cluster, strict=True)))
            if kubelet := spec.kubelet:
                flags += kubelet.flags or []
                if config := kubelet.config:
                    self.max_pods = config.max_pods or self.max_pods
                    self.taints = self.taints if config.register_with_taints is None else config.register_with_taints
        self._read_flags(" ".join(flags))

    def _node_configs(self) -> Iterator[_Spec]:
        for message in map(email.message_from_bytes, self._parts):
            if message.get_content_type() == _NODE_CONFIG and isinstance(
                body := message.get_payload(None, True), bytes
            ):
                try:
                    for document in filter(None, yaml_documents(_unzipped(body), "a NodeConfig")):
                        yield msgspec.convert(document, _NodeConfig, strict=False).spec or _Spec()
                except InputError as error:
                    raise ValueError(str(error)) from error

    def _read_flags(self, flags: str) -> None:
        """Flags beat the config. Labels add up, but each list of taints replaces the last."""
        for name, value in re.findall(r"--(node-labels|register-with-taints|max-pods)[= ][\"']?([^\s\"']*)", flags):
            entries = list(filter(None, value.split(",")))
            if name == "node-labels":
                self.labels |= dict(each.partition("=")[::2] for each in entries)
            elif name == "max-pods":
                self.max_pods = int(value)
            else:
                self._taints_by_flag = True
                self.taints = list(map(_flag_taint, entries))

    def _merged(self, labels: dict[str, str], taints: list[Taint], cluster: Cluster) -> bytes:
        flags = ["--node-labels=" + ",".join(f"{key}={value}" for key, value in labels.items())]
        return self._with_node_config({"cluster": _ClusterDetails(*cluster)}, {}, flags, taints)

    def with_kubelet(self, config: Mapping[str, Any], taints: Iterable[Taint]) -> bytes:
        """For a launch template of the user's own. `config` has the kubelet's own keys."""
        return self._with_node_config({}, config, [], [*self.taints, *taints])

    def _with_node_config(
        self, spec: dict[str, Any], config: Mapping[str, Any], flags: list[str], taints: list[Taint]
    ) -> bytes:
        if self._taints_by_flag:
            flags = [*flags, "--register-with-taints=" + ",".join(map(str, taints))]
        kubelet = {"config": {**config, "registerWithTaints": taints}, "flags": flags}
        document = {"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec | {"kubelet": kubelet}}
        # As JSON, which is also YAML, because YAML's readers disagree on whether the likes of y and 1e3 are text.
        return _multipart([*self._parts, _part(_NODE_CONFIG, msgspec.json.encode(document) + b"\n")])


def _flag_taint(text: str) -> Taint:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return Taint(key, value, effect or NO_SCHEDULE)


def _mime_parts(content: bytes) -> Iterator[bytes]:
    """Each with its headers. A document that is not MIME becomes one part."""
    text = content.replace(b"\r\n", b"\n").lstrip()
    if not text:
        return
    if kind := next((kind for start, kind in _BY_FIRST_LINE.items() if text.startswith(start)), None):
        yield _part(kind, text)
    elif "Content-Type" in (message := email.message_from_bytes(text)):
        if message.get_content_maintype() == "multipart" and not message.is_multipart():
            raise ValueError("its MIME boundary does not occur in it")
        as_it_was = compat32.clone(mangle_from_=False, max_line_length=None)
        yield from (part.as_bytes(policy=as_it_was) for part in message.walk() if not part.is_multipart())
    elif b"node.eks.aws/" in text:
        yield _part(_NODE_CONFIG, text)
    else:
        raise ValueError("it is not MIME, a NodeConfig, a cloud-config or a script that starts with #!")


def _part(kind: str, body: bytes) -> bytes:
    # cloud-init garbles what is not ASCII, unless it is encoded. nodeadm reads its own parts as they are.
    if body.isascii() or kind == _NODE_CONFIG:
        return f"Content-Type: {kind}\n\n".encode() + body
    headers = f'Content-Type: {kind}; charset="utf-8"\nContent-Transfer-Encoding: base64\n\n'
    return headers.encode() + base64.encodebytes(body)


def _multipart(parts: list[bytes]) -> bytes:
    # No part can contain a digest of itself.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32].encode()
    head = b'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="%s"\n' % boundary
    return b"".join((head, *(b"\n--%s\n%s" % (boundary, part) for part in parts), b"\n--%s--\n" % boundary))


class _Kubernetes(msgspec.Struct, rename="kebab"):
    cluster_name: str = ""
    api_server: str = ""
    cluster_certificate: str = ""
    max_pods: int | None = None
    node_labels: dict[str, str] = {}
    node_taints: dict[str, str | list[str]] = {}


class Bottlerocket(UserData):
    kubelet_disk = "/dev/xvdb"
    needs = ("name", "endpoint", "certificate")
    KUBELET_KEYS: ClassVar[dict[str, str]] = {
        "maxPods": "max-pods",
        "clusterDNS": "cluster-dns-ip",
        "kubeReserved": "kube-reserved",
        "systemReserved": "system-reserved",
        "evictionHard": "eviction-hard",
    }

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        own = msgspec.convert(self._document()[1], _Kubernetes)
        self.cluster = Cluster(own.cluster_name, own.api_server, own.cluster_certificate)
        self.labels, self.max_pods = own.node_labels, own.max_pods
        self.taints = [
            Taint(key, *each.rpartition(":")[::2])
            for key, values in own.node_taints.items()
            for each in ([values] if isinstance(values, str) else values)
        ]

    def _document(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """All of it, and its settings.kubernetes."""
        try:
            document = tomllib.loads(self.content.decode())
            return document, document.setdefault("settings", {}).setdefault("kubernetes", {})
        except (ValueError, AttributeError, RecursionError) as error:
            raise ValueError(f"it is not Bottlerocket's TOML: {error}") from error

    def _merged(self, labels: dict[str, str], taints: list[Taint], cluster: Cluster) -> bytes:
        joining = dict(zip(("cluster-name", "api-server", "cluster-certificate"), cluster[:3], strict=True))
        return self._with_settings(joining | {"node-labels": self.labels | labels}, taints)

    def with_kubelet(self, config: Mapping[str, Any], taints: Iterable[Taint]) -> bytes:
        """See Al2023's. Only KUBELET_KEYS are taken."""
        settings = {self.KUBELET_KEYS[key]: value for key, value in config.items() if key in self.KUBELET_KEYS}
        return self._with_settings(settings, [*self.taints, *taints])

    def _with_settings(self, settings: Mapping[str, Any], taints: list[Taint]) -> bytes:
        document, kubernetes = self._document()
        kubernetes |= {**settings, "node-taints": {}}
        for taint in taints:
            kubernetes["node-taints"].setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
        return tomlkit.dumps(document).encode()


def read_user_data(encoded: str, family: str | None, image_name: str) -> UserData:
    content = _unzipped(base64.b64decode(encoded))
    if family == "Custom":
        return Custom(content)
    content = content.removeprefix(b"\xef\xbb\xbf")
    if (family or _family_of(content, image_name.lower())) == "AL2023":
        return Al2023(content)
    return Bottlerocket(content)


def _family_of(content: bytes, image_name: str) -> str:
    if "bottlerocket" in image_name:
        return "Bottlerocket"
    if "al2023" in image_name or b"node.eks.aws" in content:
        return "AL2023"
    if re.match(rb"(?:\s|#(?!!).*\n)*+\[?settings[].]", content):
        return "Bottlerocket"
    raise ValueError("neither it nor the image's name tells AL2023 from Bottlerocket; set imageFamily")


def _unzipped(content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    stream = zlib.decompressobj(zlib.MAX_WBITS | 16)
    try:
        content = stream.decompress(content, _MAX_UNZIPPED)
    except zlib.error as error:
        raise ValueError(f"it cannot be unzipped: {error}") from error
    if not stream.eof:
        raise ValueError("it is cut off, or unzips to more than the limit of 1 MiB")
    return content
