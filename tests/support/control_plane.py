"""etcd, kube-apiserver and, on request, kube-scheduler and kube-controller-manager, all on loopback."""

import json
import secrets
import signal
import subprocess
import tempfile
from base64 import b64decode, b64encode
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import urllib3
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.api import Api, ApiError
from tests.support.binaries import binary
from tests.support.kubelet import Kubelet
from tests.support.processes import Process, free_port

CONTROLLERS = ("deployment", "replicaset", "daemonset", "disruption", "garbagecollector")


class ControlPlane:
    """Use it in a `with` block. `api` and `kubeconfig` have every right; `api_server_flags` are added to ours."""

    def __init__(self, api_server_flags=()):
        self._api_server_flags = api_server_flags
        self._running = {}

    def __enter__(self):
        self._directory = tempfile.TemporaryDirectory(prefix="poolctl-control-plane-")
        self.folder = Path(self._directory.name)
        self.certificate = self.folder / "apiserver.crt"
        self.token = secrets.token_hex(16)
        try:
            self._write_credentials()
            self._start_etcd()
            self.port = free_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.api = Api(self.url, self.certificate, self.token)
            self.start_api_server()
            self.kubeconfig = self.write_kubeconfig("admin", self.token)
            self._own_keys = set(self._keys())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(*reversed(self._running))
        self._directory.cleanup()

    def stop(self, *parts):
        """Stop any of kube-apiserver, kube-scheduler, kube-controller-manager and kubelet."""
        for part in parts:
            if part in self._running:
                self._running.pop(part).stop()

    @contextmanager
    def frozen(self, part):
        """It keeps its connections and accepts new ones, but answers nothing."""
        self._running[part].signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._running[part].signal(signal.SIGCONT)

    def _start(self, name, flags, ready):
        self.stop(name)
        log = self.folder / f"{name}.log"
        log.unlink(missing_ok=True)
        self._running[name] = process = Process([binary(name), *flags], log, env={"GOGC": "400"})
        process.wait_until(lambda: ready(log))

    def _write_credentials(self):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (self.folder / "accounts.key").write_bytes(key)

    def _start_etcd(self):
        self._etcd_url = f"http://127.0.0.1:{free_port()}"
        flags = [
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            "--listen-peer-urls=http://127.0.0.1:0",
            "--initial-advertise-peer-urls=http://127.0.0.1:0",
            "--initial-cluster=default=http://127.0.0.1:0",
            "--unsafe-no-fsync",
            "--log-level=error",
        ]
        self._start("etcd", flags, lambda _: _succeeds(self._keys))

    def start_api_server(self):
        """Start it, or restart it with the same address, certificate and objects."""
        flags = [
            f"--etcd-servers={self._etcd_url}",
            f"--cert-dir={self.folder}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.folder}/accounts.key",
            f"--service-account-signing-key-file={self.folder}/accounts.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--allow-privileged",
            *self._api_server_flags,
        ]
        self._start("kube-apiserver", flags, lambda _: _succeeds(self._check_api_server))

    def _check_api_server(self):
        self.api.request("GET", "/readyz")
        self.api.request("GET", "/api/v1/namespaces/default/services/kubernetes")

    def start_scheduler(self, qps=5000, flags=(), **settings):
        """`settings` are fields of KubeSchedulerConfiguration. The stock scheduler has qps=50."""
        config = self.folder / "scheduler.json"
        base = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": qps, "burst": 2 * qps},
            "leaderElection": {"leaderElect": False},
        }
        config.write_text(json.dumps(base | settings))
        flags = [f"--config={config}", "--secure-port=0", "--vmodule=server=3", *flags]
        self._start("kube-scheduler", flags, lambda log: "Handlers synced" in log.read_text())

    def start_controller_manager(self, controllers=CONTROLLERS):
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=4000",
        ]
        self._start("kube-controller-manager", flags, lambda log: "Started controller" in log.read_text())

    def start_kubelet(self, start_after=0):
        self.stop("kubelet")
        self._running["kubelet"] = Kubelet(self.api, start_after)

    def write_kubeconfig(self, user, token, namespace="default", url=None):
        path = self.folder / f"{user}.kubeconfig"
        cluster = {"server": url or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": namespace}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def service_account_kubeconfig(self, name, namespace="default"):
        """A kubeconfig with only the rights bound to this service account, which is created if need be."""
        if not self.api.get("ServiceAccount", name, namespace):
            self.api.create(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}
            )
        granted = self.api.request("POST", f"{self.api.path('ServiceAccount', name, namespace)}/token", {"spec": {}})
        return self.write_kubeconfig(f"{namespace}.{name}", granted["status"]["token"], namespace)

    def kubectl(self, *arguments, stdin=None):
        """Its standard output, as the administrator."""
        command = [binary("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *map(str, arguments)], input=stdin, capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(done.stderr)
        return done.stdout

    def reset(self):
        """Back to a new cluster with only etcd and the API server running."""
        self.stop("kubelet", "kube-controller-manager", "kube-scheduler")
        if "kube-apiserver" not in self._running:
            self.start_api_server()
        self.clear()

    def clear(self):
        """Delete every object made since the start. In etcd this takes one call a kind, and no finalizer holds it."""
        for own, run in groupby(self._keys(), self._own_keys.__contains__):
            if not own:
                keys = list(run)
                self._etcd("deleterange", keys[0], keys[-1] + b"\0")

    def _keys(self):
        found = self._etcd("range", b"/registry/", b"/registry0", keys_only=True)
        return [b64decode(each["key"]) for each in found.get("kvs", ())]

    def _etcd(self, action, start, end, **options):
        body = {"key": b64encode(start).decode(), "range_end": b64encode(end).decode(), **options}
        response = urllib3.request("POST", f"{self._etcd_url}/v3/kv/{action}", json=body, timeout=120, retries=False)
        if response.status != 200:
            raise ApiError(f"etcd {action}", response.status, response.data.decode())
        return response.json()


def _succeeds(call):
    try:
        call()
    except (urllib3.exceptions.HTTPError, ApiError):
        return False
    return True
