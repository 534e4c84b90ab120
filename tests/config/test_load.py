import codecs
from textwrap import dedent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from poolctl.config.advice import advice
from poolctl.config.load import load_config, parse_config
from poolctl.model.errors import InputError
from poolctl.model.taints import Taint, Toleration

CLEAN = """\
apiVersion: poolctl.io/v1
kind: AutoscalerConfig
settings:
  scaleDownAfter: 1h30m
  minimumSaving: 20%
  maxConcurrentDrains: 3
  predicates: {enable: [PodIsADuplicate, {name: MaxVolumeCount, args: {most: many}}]}
machineTypes:
  - name: medium
    allocatable: {cpu: 4, memory: 16Gi}
    pricePerHour: 0.2
pools:
  - name: main
    minSize: 1
    maxSize: 20
    labels: {team: shop}
    taints: [{key: team, value: shop, effect: NoSchedule}]
    headroom: {resources: {cpu: 2}, min: 2}
    schedules: [{start: 0 8 * * 1-5, duration: 10h, timeZone: Europe/Berlin, minSize: 6}]
    nodeGroups:
      - name: a
        machineType: medium
        zone: east
        maxSize: 10
        provider: {type: aws, autoScalingGroup: asg-a}
      - name: b
        maxSize: 11
        provider: {type: simulated, bootTime: 30s}
capacityGroups:
  - {name: pay, pool: main, count: 2, resources: {cpu: 1}, tolerations: [{key: team, operator: Exists}]}
  - {name: spare, pool: main, count: 1, resources: {memory: 1Gi}, buffer: true}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config("c.yaml")

    return load


def refusal(load, content):
    with pytest.raises(InputError) as caught:
        load(content)
    return str(caught.value)


def edited(old, new):
    assert CLEAN.count(old) == 1
    return CLEAN.replace(old, new)


def test_values_are_read_into_the_planners_units(load):
    config = load(CLEAN)
    (pool, first), (_, second) = config.node_groups
    assert (config.settings.scale_down_after, config.settings.minimum_saving) == (5400, 0.2)
    assert [(each.name, each.args) for each in config.settings.predicates.enable] == [
        ("PodIsADuplicate", {}),
        ("MaxVolumeCount", {"most": "many"}),
    ]
    assert config.machine_type("medium").allocatable == {"cpu": 4000, "memory": 16 * 2**30}
    assert pool.taints == (Taint("team", "shop", "NoSchedule"),)
    assert pool.headroom.max == 2
    assert (first.machine_types, first.zones, second.machine_types, second.zones) == (("medium",), ("east",), (), ())
    assert first.node_selector == {"poolctl.io/node-group": "a"}
    assert second.provider.boot_time == 30
    assert config.capacity_groups[0].tolerations == (Toleration("team", "Exists"),)


def test_a_mapping_with_typed_values_and_a_written_config_read_the_same(load):
    config = load(CLEAN)
    assert parse_config(yaml.safe_load(CLEAN)) == config
    assert load(yaml.safe_dump(config.to_mapping())) == config


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(codecs.BOM_UTF8 + CLEAN.encode(), id="byte-order-mark"),
        pytest.param(CLEAN.encode("utf-16"), id="utf-16"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param(f"---\n# nothing\n---\n{CLEAN}---\n", id="empty-documents"),
        pytest.param(edited("cpu: 4,", "cpu: 4.0,"), id="decimal-quantity"),
        pytest.param(edited("memory: 16Gi", "memory: 17179869184"), id="bare-bytes"),
        pytest.param(edited("maxSize: 10", "maxSize: '10'"), id="quoted-number"),
        pytest.param(edited("maxSize: 10", "maxSize: 010"), id="leading-zero-is-not-octal"),
        pytest.param(edited("buffer: true", "buffer: yes"), id="yes"),
        pytest.param(edited("zone: east", "zone: [east]\n        taints:"), id="list-of-one-and-blank-key"),
        pytest.param(edited("maxSize: 11", "<<: {maxSize: 11, name: overridden}"), id="merge-key"),
    ],
)
def test_files_as_people_save_them(load, content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize("typed", ["1.10", "010", "on", "no", "true", "1e3", "2026-01-02", "0x1F"])
def test_a_label_value_stays_what_was_typed(load, typed):
    config = load(edited("{team: shop}", f"{{team: {typed}, {typed}: x}}"))
    assert config.pools[0].labels == {"team": typed, typed: "x"}


GROUP_A = "pools[main].nodeGroups[a]"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("maxSize: 10", "maxsize: 10", f"c.yaml:24: {GROUP_A}.maxsize: unknown key; did you mean 'maxSize'?"),
        ("maxSize: 10", "max_size: 10", "max_size: unknown key; did you mean 'maxSize'?"),
        ("maxSize: 10", "maxSise:", "maxSise: unknown key; did you mean 'maxSize'?"),
        ("maxSize: 10", "headroom: {}", "headroom: unknown key; it belongs under pools or schedules"),
        ("maxSize: 10", "maxSize: ten", f"{GROUP_A}.maxSize: must be a whole number, not 'ten'"),
        ("maxSize: 10", "maxSize: -1", "maxSize: must be at least 0"),
        ("maxSize: 10", "maxSize: 10\n        maxSize: 5", "c.yaml:25: invalid YAML: the key 'maxSize' appears twice"),
        ("maxSize: 10", "maxSize: 10\n        minSize: 11", f"{GROUP_A}.minSize: 11 is above maxSize 10"),
        ("machineType: medium", "machineType: medum", "unknown machine type 'medum'; did you mean 'medium'?"),
        ("pool: main, count: 2", "pool: mian, count: 2", "[pay].pool: unknown pool 'mian'; did you mean 'main'?"),
        ("memory: 16Gi", "memory: 16GB", "machineTypes[medium].allocatable: memory: '16GB' is not a quantity"),
        ("memory: 16Gi", "memroy: 16Gi", "unknown resource 'memroy'; did you mean 'memory'?"),
        ("memory: 16Gi", "memory: 512m", "memory: '512m' is in thousandths of a byte; did you mean 512Mi?"),
        ("0.2\n", "0,2\n", "pricePerHour: must be a plain number"),
        ("0.2\n", "nan\n", "pricePerHour: must be a plain number"),
        ("1h30m", "600", "settings.scaleDownAfter: '600' is not a duration"),
        ("20%", "0.2", "minimumSaving: '0.2' is not a share"),
        ("Drains: 3", "Drains: 0.5", "is neither a count of nodes, like 3, nor a share"),
        ("effect: NoSchedule", "effect: noschedule", "taints[0].effect: unknown value 'noschedule'; did you mean"),
        ("operator: Exists", "operator: Exists, value: x", "tolerations[0]: the operator Exists takes no value"),
        ("{team: shop}", "[team]", "labels: must be a mapping, not a list"),
        ("{team: shop}", "{team: a b}", "labels.team: 'a b' cannot be the value of a label"),
        ("{team: shop}", "{poolctl.io/pool: other}", "'other' contradicts node group a's 'main'"),
        ("name: b\n", "name: a\n", "another node group has this name"),
        ("name: pay", "name: spare", "another capacity group has this name"),
        ("count: 2", "count: 2, buffer: true", "[spare].buffer: its pool already has a buffer group"),
        ("count: 2, ", "", "capacityGroups[pay].count: is required"),
        ("{cpu: 1}", "{cpu: 0}", "resources: must ask for some resource"),
        ("minSize: 1\n", "minSize: 21\n", "pools[main].minSize: 21 is above maxSize 20"),
        ("minSize: 1\n    maxSize: 20", "minSize: 22", "22 is above 21, the sum of the node groups' maxSize"),
        ("maxSize: 11", "minSize: 21", "pools[main].maxSize: 20 is below 21, the sum of the node groups' minSize"),
        ("minSize: 6", "minSize: 21", "schedules[0].minSize: 21 is above the pool's maxSize 20"),
        ("minSize: 6", "maxSize: 0", "schedules[0].maxSize: 0 is below the pool's minSize 1"),
        ("min: 2", "min: 2, max: 1", "headroom.min: 2 is above max 1"),
        ("0 8 * * 1-5", "0 0 8 * * 1-5", "is not a crontab time"),
        ("0 8 * * 1-5", "0 8 30 2 *", "is not a crontab time"),
        ("Europe/Berlin", "Europe/Berln", "unknown time zone 'Europe/Berln'; did you mean 'Europe/Berlin'?"),
        ("Europe/Berlin", "../zone", "unknown time zone"),
        ("type: simulated", "type: simulate", "unknown provider 'simulate'; did you mean 'simulated'?"),
        ("bootTime", "bootime", "provider.bootime: unknown key; did you mean 'bootTime'?"),
        (
            "type: simulated, bootTime: 30s",
            "type: externalgrpc, address: 'h:1', id: b, tls: {cacert: a, kye: b}",
            "provider.tls.kye: unknown key; did you mean 'key'?",
        ),
        ("type: simulated, bootTime: 30s", "type: aws, autoScalingGroup: asg-a", "resizes the same machines"),
        ("maxSize: 11", "nodeSelector: {team: shop}", "[b].nodeSelector: also selects the nodes of a"),
        ("maxSize: 11", "nodeSelector: {}", "an empty selector would claim every node"),
        ("settings:", "settings:\n  limits: {costPerHour: 5}", "nodeGroups[b]: has no pricePerHour"),
        ("poolctl.io/v1", "poolctl.io/v2", "is newer than poolctl.io/v1; upgrade poolctl"),
        ("poolctl.io/v1\nkind: AutoscalerConfig", "v1\nkind: List", "this is a 'List', not an AutoscalerConfig"),
        ("zone: east", "zone: {{ .Values.zone }}", "is this a template"),
        ("zone: east", "zone: !Ref Zone", "the tag '!Ref' is not supported"),
        ("zone: east", "zone: &loop [*loop]", "*loop names no earlier anchor"),
    ],
)
def test_a_mistake_is_named(load, old, new, expected):
    assert expected in refusal(load, edited(old, new))


def test_every_mistake_is_reported_at_once_in_file_order(load):
    content = CLEAN.replace("20%", "x").replace("zone:", "zoen:").replace("pool: main, count: 2", "pool: x, count: 2")
    assert [line.split(": ")[:2] for line in refusal(load, content).splitlines()] == [
        ["c.yaml:5", "settings.minimumSaving"],
        ["c.yaml:23", f"{GROUP_A}.zoen"],
        ["c.yaml:30", "capacityGroups[pay].pool"],
    ]


def laughs():
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param("# nothing\n", "c.yaml: is empty", id="empty"),
        pytest.param("- a\n", "a config is a mapping", id="list"),
        pytest.param(CLEAN[:-20], "invalid YAML", id="cut-off"),
        pytest.param(f"{CLEAN}---\n{CLEAN}", "several documents", id="two-configs"),
        pytest.param(b"kind: \xff\xfe\x00", "is not UTF-8 text", id="binary"),
        pytest.param("pools:\n\t- name: a\n", "line 2 is indented with a tab", id="tab"),
        pytest.param("kind:\u00a0AutoscalerConfig\npools: []\n", "line 1 has a no-break space", id="no-break-space"),
        pytest.param(f"```yaml\n{CLEAN}```\n", "line 1 is a Markdown fence", id="fence"),
        pytest.param('{\n // prod\n "a": 1,\n "b": 2}', "line 2 is a comment", id="json-comment"),
        pytest.param("a: 1\n<<<<<<< HEAD\nb: 2\n", "line 2 begins a merge conflict", id="merge-conflict"),
        pytest.param(laughs(), "aliases expand to more than the limit of 100,000", id="alias-bomb"),
        pytest.param("a: " + "[" * 200 + "]" * 200, "nested deeper than the limit", id="deep"),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 999)),
            "nested deeper than the limit",
            id="deep-through-aliases",
        ),
        pytest.param("#" * 5 * 2**20, "larger than the limit", id="huge"),
    ],
)
def test_a_file_that_is_no_config(load, content, expected):
    assert expected in refusal(load, content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read the config: No such file"):
        load_config(tmp_path / "absent.yaml")


def places(value):
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, step
        if isinstance(inner, dict | list):
            yield from places(inner)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
KEYS = st.sampled_from(["name", "type", "cpu", "key", "min"]) | st.text(max_size=3)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 999),
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=4),
)
def test_any_value_anywhere_is_accepted_or_refused_clearly(index, value):
    document = yaml.load(CLEAN, yaml.CSafeLoader)
    found = list(places(document))
    holder, step = found[index % len(found)]
    holder[step] = value
    try:
        config = parse_config(document)
    except InputError as error:
        lines = str(error).split("\n")
    else:
        lines = []
        assert parse_config(config.to_mapping()).pools == config.pools
    assert all(line.startswith("config: ") for line in lines)


@pytest.mark.parametrize("duration", [0.0625, "0.0625s", "1.5ms", 1e11])
def test_a_duration_survives_being_written_back(duration):
    config = parse_config(yaml.load(CLEAN, yaml.CSafeLoader) | {"settings": {"drainTimeout": duration}})
    assert parse_config(config.to_mapping()) == config


def test_advice_names_what_is_allowed_but_doubtful(load):
    config = load(
        dedent("""\
        apiVersion: poolctl.io/v1
        kind: AutoscalerConfig
        settings: {limits: {nodes: 1}}
        machineTypes: [{name: m, allocatable: {cpu: 4, memory: 8Gi}}]
        pools: [{name: p, minSize: 2, nodeGroups: [{name: g, machineType: m}]}]
        capacityGroups: [{name: big, pool: p, count: 1, resources: {cpu: 5}}]
        """)
    )
    expected = ["has no provider", "has no pricePerHour", "more than any machine type", "cannot be reached"]
    assert all(words in line for words, line in zip(expected, advice(config), strict=True))
