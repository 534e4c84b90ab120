"""Input that the page tests share."""

MARKUP = "\"'></style></title><img src=x onerror=alert(1)><script>alert(1)</script>&amp;{{7*7}}"


def a_config(*, machine=(), group=(), pool=(), **rest):
    machine = {"name": "small", "allocatable": {"cpu": 4, "memory": "16Gi", "pods": 110}, **dict(machine)}
    return {
        "apiVersion": "poolctl.io/v1",
        "kind": "AutoscalerConfig",
        "machineTypes": [machine],
        "pools": [{"name": "main", "nodeGroups": [{"name": "a", "machineType": "small", **dict(group)}], **dict(pool)}],
        **rest,
    }
