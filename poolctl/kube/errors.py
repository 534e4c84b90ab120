"""How a call to the API server fails."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from poolctl.model.errors import PoolctlError


class _Cause(Struct):
    reason: str = ""


class _Details(Struct, rename="camel"):
    causes: list[_Cause] | None = None
    retry_after_seconds: float = 0


class Status(Struct):
    """The body of a refusal."""

    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


class ApiError(PoolctlError):
    """A call failed. `status` is the HTTP status, or 0 if there was no usable answer."""

    def __init__(self, message: str, status: int = 0, body: Status | None = None, *, sent: bool = True) -> None:
        super().__init__(message)
        body = body or Status()
        details = body.details or _Details()
        self.status = status
        self.reason = body.reason  # such as AlreadyExists or Conflict
        self.causes = tuple(cause.reason for cause in details.causes or ())  # such as DisruptionBudget
        self.retry_after = details.retry_after_seconds
        # A write may have taken effect, so read before trying it again.
        self.outcome_unknown = sent and (status == 0 or status >= 500)


def refusal(server: str, request: str, status: int, content: bytes) -> ApiError:
    body = Status(message=" ".join(content[:200].decode(errors="replace").split()))
    with suppress(ValueError, RecursionError):  # a proxy's error page is not JSON
        body = msgspec.json.decode(content, type=Status)
    hint = "; the credentials are missing, wrong or expired" if status == 401 else ""
    return ApiError(f"{server} answered {status} to {request}: {body.message[:1000]}{hint}", status, body)
