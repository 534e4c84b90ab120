"""One provider server. Every call has a deadline and is sent once."""

import threading
from pathlib import Path
from typing import Any

import grpc

from poolctl.config.providers import ExternalGrpcProvider
from poolctl.providers.base import ProviderError
from poolctl.providers.externalgrpc.wire import SERVICE, message_classes

_OPTIONS = (
    ("grpc.enable_retries", 0),
    ("grpc.max_receive_message_length", 64 * 2**20),
    # Otherwise a new channel would share, and wait out, the back-off of the one that it replaces.
    ("grpc.use_local_subchannel_pool", 1),
)
# These say that the server did not act. UNKNOWN is not among them: it is what any plain error in Go becomes, a timeout
# of the server's own call to its cloud included.
_REFUSALS = {
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "UNAUTHENTICATED",
}


class CallFailed(ProviderError):
    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code

    @property
    def refused(self) -> bool:
        return self.code in _REFUSALS


class Connection:
    def __init__(self, settings: ExternalGrpcProvider) -> None:
        self.address = settings.address
        self._settings = settings
        self._lock = threading.Lock()
        self._channel: Any = None

    def call(self, name: str, **fields: Any) -> Any:
        request, response = message_classes(name)
        with self._lock:
            channel = self._channel = self._channel or self._open()
        send = channel.unary_unary(f"/{SERVICE}/{name}", request.SerializeToString, response.FromString)
        try:
            return send(request(**fields), timeout=self._settings.timeout)
        except grpc.RpcError as error:
            code = error.code().name
            message = f"{name} at {self.address} failed with {code}: {' '.join((error.details() or '').split())[:500]}"
            if code == "UNAVAILABLE":
                # The next call connects afresh, which also picks up renewed certificates.
                self._channel = None
                message += "; check the address, and that `tls` matches what the server expects"
            raise CallFailed(message, code) from error

    def optional_call(self, name: str, **fields: Any) -> Any | None:
        try:
            return self.call(name, **fields)
        except CallFailed as error:
            if error.code == "UNIMPLEMENTED":
                return None
            raise

    def close(self) -> None:
        # The protocol's Cleanup is not sent: another replica or autoscaler may be using the same server.
        with self._lock:
            if self._channel:
                self._channel.close()
            self._channel = None

    def _open(self) -> Any:
        # The scheme keeps a host that is named like one, such as unix, a host.
        target = f"dns:///{self.address}"
        if not (tls := self._settings.tls):
            return grpc.insecure_channel(target, _OPTIONS)
        credentials = grpc.ssl_channel_credentials(_pem(tls.cacert), _pem(tls.key), _pem(tls.cert))
        return grpc.secure_channel(target, credentials, _OPTIONS)


def _pem(path: str | None) -> bytes | None:
    if path is None:
        return None
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise ProviderError(f"cannot read the TLS file {path}: {error.strerror}") from error
    if b"-----BEGIN " not in content:
        raise ProviderError(f"the TLS file {path} is not in PEM format")
    return content
