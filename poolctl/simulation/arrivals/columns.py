"""The columns of a file of arrivals, and the headings that name them."""

from poolctl.tables.table import Column, Layout

_HEADINGS = {
    "start": "start starttime arrival arrivaltime time timestamp created creationtime creationtimestamp submittime",
    "duration": "duration runtime",
    "end": "end endtime deleted deletiontime deletiontimestamp",
    "scheduled": "scheduled scheduledtime",
    "cpu": "cpu cpus cpurequest cores vcpu vcpus",
    "memory": "memory mem ram memoryrequest",
    "gpu": "gpu gpus numgpu numgpus gpucount gpurequest nvidiacomgpu",
    "count": "count replicas",
    "name": "name pod podname",
    "namespace": "namespace",
    "app": "app",
    "priority": "priority",
    "priorityClass": "priorityclass priorityclassname",
    "pool": "pool pools",
    "capacityGroup": "capacitygroup",
    "nodeSelector": "nodeselector",
    "tolerates": "tolerates tolerations",
    "spread": "spread",
    "apart": "apart",
    "evictable": "evictable safetoevict",
}
_TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("min", "mins", "minutes"), "m"),
    **dict.fromkeys(("h", "hours"), "h"),
    "ms": "ms",
}
# What may follow a heading, as in memory_mib or "Duration (min)", with the unit that it gives bare numbers.
_UNITS = {
    "cpu": {"m": "m", "milli": "m", "millicores": "m", "cores": ""},
    "memory": {"mi": "Mi", "mib": "Mi", "gi": "Gi", "gib": "Gi", "mb": "M", "gb": "G", "bytes": ""},
    "duration": _TIME_UNITS,
    **dict.fromkeys(("start", "end", "scheduled"), _TIME_UNITS | {"utc": ""}),
}

REQUIRED = ("start", "cpu", "memory")
_BY_HEADING = {
    heading + suffix: Column(name, unit)
    for name, headings in _HEADINGS.items()
    for heading in headings.split()
    for suffix, unit in {"": "", **_UNITS.get(name, {})}.items()
}
ARRIVALS = Layout("arrivals", "start,duration,cpu,memory", REQUIRED, _BY_HEADING)
