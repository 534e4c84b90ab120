"""The kinds of resource name that Kubernetes tells apart."""

import re

from poolctl.model.resources import parse_amount, to_quantity

_HUGE_PAGES = "hugepages-"
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_DOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_NAME = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_QUOTA_PREFIX = "requests."


def is_prefixed_native(name: str) -> bool:
    return "kubernetes.io/" in name


def is_native(name: str) -> bool:
    return "/" not in name or is_prefixed_native(name)


def is_extended(name: str) -> bool:
    """A vendor's resource, such as nvidia.com/gpu. Its name must stay valid with a quota's prefix in front."""
    if is_native(name) or name.startswith(_QUOTA_PREFIX):
        return False
    domain, _, rest = name.partition("/")
    return len(_QUOTA_PREFIX + domain) <= 253 and bool(_DOMAIN.fullmatch(domain) and _NAME.fullmatch(rest))


def is_gpu(name: str) -> bool:
    """Vendors name theirs nvidia.com/gpu, amd.com/gpu, gpu.intel.com/i915, nvidia.com/mig-1g.5gb and the like."""
    return "gpu" in name or name.startswith("nvidia.com/")


def is_huge_pages(name: str) -> bool:
    return name.startswith(_HUGE_PAGES)


def is_scalar(name: str) -> bool:
    return (
        is_extended(name) or is_huge_pages(name) or is_prefixed_native(name) or name.startswith("attachable-volumes-")
    )


def huge_pages_name(page_bytes: int) -> str:
    return _HUGE_PAGES + to_quantity(_HUGE_PAGES, page_bytes)


def huge_page_bytes(name: str) -> int:
    if not is_huge_pages(name):
        raise ValueError(f"{name[:60]!r} is not a huge pages resource; write it like hugepages-2Mi")
    return parse_amount(name, name.removeprefix(_HUGE_PAGES))
