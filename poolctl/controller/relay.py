"""A standby shows the leader's pages, by fetching them from the address that the leader has put on the Lease.

Whoever can write the Lease chooses that address, so a standby trusts it with little. It sends one GET to an IP address,
with no credential and nothing of the visitor's but the page's path and query. It follows no redirect, and passes on
only a page of bounded size whose sender gives the holder's identity. A relayed request is never relayed again.
"""

import socket
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from ipaddress import ip_address
from urllib.parse import urlencode

from poolctl.controller.lease import Address, Holder
from poolctl.controller.server import LEADER_HEADER, RELAYED_HEADER, Visit
from poolctl.model.errors import PoolctlError

_TIME_TO_CONNECT = 2.0
# The leader may keep a visitor waiting for its turn for 15 s, and then plan a large cluster again.
_TIME_TO_ANSWER = 30.0
# Ten times the overview of 5,000 nodes.
MAX_PAGE_BYTES = 8 * 2**20
_PAGE_CODES = (HTTPStatus.OK, HTTPStatus.NOT_FOUND, HTTPStatus.SERVICE_UNAVAILABLE)


class RelayError(PoolctlError):
    """Why the leader's page cannot be shown, as a clause."""


def own_address(host: str, port: int) -> Address | None:
    """Where other replicas reach a server that is bound there. In a pod, the host name stands for the pod's address."""
    if ip_address(host).is_unspecified:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            host = str(socket.getaddrinfo(socket.gethostname(), port, family)[0][4][0])
        except OSError:
            return None
    return Address(host, port)


def address_to_ask(holder: Holder) -> Address:
    if holder.address is None:
        raise RelayError("it gives no address on the Lease, as `poolctl apply` and version 0.1.0 do not")
    try:
        ip = ip_address(holder.address.host)
    except ValueError:
        raise RelayError("its address on the Lease is not an IP address") from None
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if ip.is_link_local or ip.is_multicast or ip.is_unspecified:
        raise RelayError(f"its address on the Lease, {ip}, cannot be a replica's")
    if ip.is_loopback and holder.host != socket.gethostname():
        raise RelayError("it listens only on its own loopback address")
    return holder.address


def leaders_page(holder: Holder, visit: Visit) -> tuple[HTTPStatus, str]:
    host, port = address_to_ask(holder)
    try:
        with closing(HTTPConnection(host, port, timeout=_TIME_TO_CONNECT)) as connection:
            connection.connect()
            connection.sock.settimeout(_TIME_TO_ANSWER)
            # A timeout alone would let an answer trickle in for ever.
            deadline = threading.Timer(_TIME_TO_ANSWER, _hang_up, [connection.sock])
            deadline.daemon = True
            deadline.start()
            try:
                return _fetch(connection, holder, visit)
            finally:
                deadline.cancel()
    except (OSError, HTTPException) as error:
        raise RelayError(f"it does not answer at {host}, port {port} ({type(error).__name__})") from error


def _fetch(connection: HTTPConnection, holder: Holder, visit: Visit) -> tuple[HTTPStatus, str]:
    connection.request("GET", f"{visit.path}?{urlencode(visit.query)}", headers={RELAYED_HEADER: "1"})
    with connection.getresponse() as answer:
        if answer.getheader(LEADER_HEADER) != holder.identity or answer.status not in _PAGE_CODES:
            raise RelayError("what answers at its address is busy, or does not lead")
        if answer.length is None or answer.length > MAX_PAGE_BYTES:
            raise RelayError(f"its page is not within the limit of {MAX_PAGE_BYTES // 2**20} MiB")
        return HTTPStatus(answer.status), answer.read().decode(errors="replace")


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
