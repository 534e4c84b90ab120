"""Calls to AWS. Reads are retried; a write is sent again only when AWS has said that it refused it."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from poolctl.model.errors import PoolctlError
from poolctl.providers.base import NotNow, OutcomeUnknown, ProviderError

Record = dict[str, Any]

_READ_ATTEMPTS = 4
_THROTTLED_WRITE_ATTEMPTS = 4
_THROTTLED = {"Throttling", "ThrottlingException", "RequestLimitExceeded", "TooManyRequestsException"}
_BUSY = {"ScalingActivityInProgress", "ResourceContention"}
_BAD_CREDENTIALS = {"InvalidClientTokenId", "SignatureDoesNotMatch", "ExpiredToken", "AuthFailure"}
_DENIED = {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation"}
_FAILURES = (exceptions.BotoCoreError, exceptions.ClientError, ResponseParserError)
# The request never left this process, or never reached a server.
_UNSENT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.NoCredentialsError,
    exceptions.ParamValidationError,
)


class Denied(ProviderError):
    """IAM does not allow the call."""

    def __init__(self, message: str, operation: str) -> None:
        super().__init__(message)
        self.operation = operation


class Unreachable(ProviderError):
    """The service did not answer."""


def cause_of(error: ProviderError) -> str:
    """The error as a warning words it. AWS's own refusal names the group, and would make one warning into many."""
    return f"poolctl's IAM role lacks the right {error.operation}" if isinstance(error, Denied) else str(error)


def error_code(error: PoolctlError) -> str:
    """AWS's own, if the error is its answer."""
    return _code(error.__cause__) if isinstance(error.__cause__, Exception) else ""


class Aws:
    def __init__(self, region: str | None, timeout: float) -> None:
        self._region = region
        self._timeout = timeout
        self._lock = threading.Lock()
        self._session: Any = None
        self._clients: dict[tuple[str, int], Any] = {}

    @property
    def region(self) -> str:
        return str(self._client("autoscaling", _READ_ATTEMPTS).meta.region_name)

    def endpoint(self, service: str) -> tuple[str, str]:
        meta = self._client(service, _READ_ATTEMPTS).meta
        return meta.region_name, meta.endpoint_url

    def read(self, service: str, operation: str, *, attempts: int = _READ_ATTEMPTS, **request: Any) -> Record:
        client = self._client(service, attempts)
        try:
            return dict(getattr(client, operation)(**request))
        except _FAILURES as error:
            raise _refusal(error) from error

    def pages(
        self, service: str, operation: str, key: str, *, required: bool = False, **request: Any
    ) -> Iterator[Record]:
        while True:
            page = self.read(service, operation, **request)
            # botocore reads a body that is not what it expects as an empty answer.
            if required and key not in page:
                raise ProviderError(f"AWS did not answer {operation} with a list")
            yield from page.get(key, ())
            # A short or empty page is not the end.
            if not page.get("NextToken"):
                return
            request["NextToken"] = page["NextToken"]

    def write(
        self, before_write: Callable[[], None], operation: str, *, service: str = "autoscaling", **request: Any
    ) -> Record:
        send = getattr(self._client(service, 1), operation)
        attempt = 0
        while True:
            attempt += 1
            before_write()
            try:
                return dict(send(**request))
            except _FAILURES as error:
                if not _had_no_effect(error):
                    raise OutcomeUnknown(f"AWS did not confirm the call: {error}") from error
                if _code(error) not in _THROTTLED or attempt == _THROTTLED_WRITE_ATTEMPTS:
                    raise _refusal(error) from error
            time.sleep(random.uniform(0.1, 0.2) * 2**attempt)

    def has_operation(self, operation: str) -> bool:
        return hasattr(self._client("autoscaling", 1), operation)

    def close(self) -> None:
        with self._lock:
            for client in self._clients.values():
                client.close()

    def _client(self, service: str, attempts: int) -> Any:
        # Clients are thread-safe, but making one is not.
        with self._lock:
            if (service, attempts) not in self._clients:
                config = Config(
                    connect_timeout=min(3.0, self._timeout),
                    read_timeout=self._timeout,
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    user_agent_extra="poolctl",
                )
                try:
                    self._session = self._session or _open_session(self._region)
                    self._clients[service, attempts] = self._session.client(service, config=config)
                except (*_FAILURES, ValueError) as error:
                    raise ProviderError(f"cannot use AWS: {error}") from error
            return self._clients[service, attempts]


def _open_session(region: str | None) -> Any:
    session = boto3.Session(region_name=region)
    if not session.region_name:
        # Unlike AWS's other SDKs, boto3 does not read this one.
        if not os.environ.get("AWS_REGION"):
            raise ProviderError("no AWS region is set; set AWS_REGION, or `region` in the provider block")
        session = boto3.Session(region_name=os.environ["AWS_REGION"])
    # A client that was made without credentials would never look for them again.
    if session.get_credentials() is None:
        raise ProviderError("no AWS credentials were found; give poolctl an IAM role, AWS_PROFILE or an access key")
    return session


def _code(error: Exception) -> str:
    return str(error.response.get("Error", {}).get("Code")) if isinstance(error, exceptions.ClientError) else ""


def _had_no_effect(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        return _code(error) in _THROTTLED | _BUSY or (400 <= status < 500 and status != 408)
    return isinstance(error, _UNSENT)


def _refusal(error: Exception) -> ProviderError:
    message = " ".join(str(error).split())[:500]
    if _code(error) in _THROTTLED | _BUSY:
        return NotNow(f"AWS is busy or is throttling calls: {message}")
    if _code(error) in _BAD_CREDENTIALS:
        return ProviderError(f"AWS refused the credentials: {message}")
    if isinstance(error, exceptions.ClientError) and _code(error) in _DENIED:
        return Denied(f"AWS: {message}", error.operation_name)
    if isinstance(error, exceptions.ConnectionError | exceptions.ReadTimeoutError):
        return Unreachable(f"AWS: {message}")
    return ProviderError(f"AWS: {message}")
