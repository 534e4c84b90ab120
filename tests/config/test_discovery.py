"""`discovery` in the config, and the config that results from what it finds."""

import re
from pathlib import Path

import pytest
import yaml

import poolctl
from poolctl.config.advice import advice
from poolctl.config.load import load_config, parse_config
from poolctl.config.policy import pool_policy
from poolctl.config.resolving import with_discovered
from poolctl.model.discovered import Findings, FoundGroup
from poolctl.model.errors import InputError
from poolctl.testing import a_node, a_pod
from tests.cli.running import dump, run

HEAD = {"apiVersion": "poolctl.io/v1", "kind": "AutoscalerConfig"}
AWS = {"type": "aws", "tags": {"cluster": "prod"}}
UNNEEDED = "scaledownunneededtime"


def found(name, **fields):
    return FoundGroup(name, "aws", f"asg-{name}", **fields)


def resolved(*groups, entry=(), **keys):
    return with_discovered(parse_config({**HEAD, "discovery": [AWS | dict(entry)], **keys}), Findings(groups))


def members(config):
    return {pool.name: [group.name for group in pool.node_groups] for pool in config.pools}


def policies(config, key):
    return {pool.name: getattr(pool_policy(config, pool, 0), key) for pool in config.pools}


def test_the_manuals_example_is_valid_and_reads_back():
    [text] = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/discovery.md").read_text(), re.DOTALL)
    config = parse_config(yaml.safe_load(text))
    assert (parse_config(config.to_mapping()), len(config.discovery), list(advice(config))) == (config, 3, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("settings: {}", "pools: is required, unless there is `discovery`"),
        ("pools: [{name: a}]", "pools[a].nodeGroups: is required, unless"),
        ("discovery: {type: aws}", "discovery: must be a list"),
        ("discovery: [aws]", "discovery[0]: must be a mapping with a type"),
        ("discovery: [{type: AWS}]", "did you mean 'aws'?"),
        ("discovery: [{type: simulated}]", "groups of type 'simulated' cannot be discovered"),
        ("discovery: [{type: aws}]", "discovery[0].tags: is required"),
        ("discovery: [{type: aws, tags: {}}]", "every Auto Scaling group of the account"),
        ("discovery: [{type: aws, tags: [a, b]}]", "discovery[0].tags: must be a mapping"),
        ("discovery: [{type: aws, tag: {a: b}}]", "discovery[0].tag: unknown key; did you mean 'tags'?"),
        ("discovery: [{type: clusterapi, cluster: a}]", "did you mean 'clusterName'?"),
        ("discovery: [{type: clusterapi, priorities: {5: ['(']}}]", "'(' is not a regular expression"),
        ("discovery: [{type: clusterapi, priorities: {high: [a]}}]", "priorities.high: must be a whole number"),
        ("discovery: [{type: externalgrpc, address: host}]", "discovery[0].address: 'host' is not an address"),
        ("discovery: [{type: externalgrpc, address: 'a:1', tls: {ca: b}}]", "tls.ca: unknown key"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (path := tmp_path / "pools.yaml").write_text(f"{yaml.safe_dump(HEAD)}{text}\n")
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(path)


def test_a_faulty_entry_does_not_make_the_pools_look_wrong():
    with pytest.raises(InputError) as raised:
        parse_config({**HEAD, "discovery": [{"type": "AWS"}], "pools": [{"name": "main", "minSize": 1}]})
    assert "pools" not in str(raised.value)


def test_tag_values_are_kept_as_typed_and_none_means_any(tmp_path):
    (path := tmp_path / "pools.yaml").write_text(
        f"{yaml.safe_dump(HEAD)}discovery:\n- type: aws\n  tags:\n    a:\n    b: true\n    c: 010\n"
    )
    assert load_config(path).discovery[0].tags == {"a": "", "b": "true", "c": "010"}


def test_a_group_joins_the_pool_of_its_label_then_the_entrys_then_its_own():
    groups = found("a", pool="labelled"), found("b")
    assert members(resolved(*groups)) == {"labelled": ["a"], "b": ["b"]}
    config = resolved(*groups, entry={"pool": "main"}, pools=[{"name": "main", "minSize": 2}])
    assert (members(config), config.pools[0].min_size) == ({"main": ["b"], "labelled": ["a"]}, 2)


def test_a_group_does_not_take_on_the_taints_of_a_pool_that_happens_to_have_its_name():
    config = resolved(found("gpu"), pools=[{"name": "gpu", "taints": [{"key": "gpu"}], "nodeGroups": [{"name": "a"}]}])
    assert [(pool.taints != (), group.name) for pool, group in config.node_groups] == [(True, "a"), (False, "gpu")]


def test_an_entry_gives_priorities_startup_taints_and_the_connection():
    entry = {"priorities": {10: ".*", 50: ["^asg-b"]}, "startupTaints": ["booting"], "region": "eu-west-1"}
    groups = resolved(found("a"), found("b"), entry=entry).node_groups
    assert [(group.priority, pool.startup_taints, group.provider.target) for pool, group in groups] == [
        (10, ("booting",), ("aws", "eu-west-1", "asg-a")),
        (50, ("booting",), ("aws", "eu-west-1", "asg-b")),
    ]


def test_a_groups_wait_is_its_pools_unless_a_neighbour_or_the_config_says_otherwise():
    quick = {"options": {UNNEEDED: "0s"}}
    config = resolved(
        *(
            found("alone", **quick),
            found("set", **quick),
            found("a", pool="shared", **quick),
            found("b", pool="shared"),
        ),
        pools=[{"name": "set", "scaleDownAfter": "1m"}],
    )
    assert policies(config, "scale_down_after") == {"alone": 0, "set": 60, "shared": 600}


def test_no_machine_is_given_less_time_than_its_group_asks_for():
    options = {"maxnodeprovisiontime": "40m0s", "scaledownunreadytime": "1m"}
    settings = resolved(found("metal", options=options), found("web")).settings
    assert (settings.provision_timeout, settings.unready_after) == (2400, 1200)


@pytest.mark.parametrize(("setting", "expected"), [("replace", "empty"), ("never", "never")])
def test_a_threshold_of_zero_leaves_busy_nodes_alone(setting, expected):
    config = resolved(found("a", options={"scaledownutilizationthreshold": "0.0"}), settings={"scaleDown": setting})
    assert (policies(config, "scale_down"), config.discovery_warnings) == ({"a": expected}, ())


def test_what_cannot_be_honoured_is_said_once():
    threshold = {"options": {"scaledownutilizationthreshold": "0.6"}}
    config = resolved(
        *(found("a", **threshold), found("b", **threshold), found("c", options={UNNEEDED: "soon"})),
        *(found("slices", options={"zeroormaxnodescaling": "true"}), found("odd", pool="not a name")),
    )
    assert list(members(config)) == ["a", "b", "c"]
    starts = (
        "Node groups a, b: the option scaledownutilizationthreshold is ignored",
        f"Node group c: the option {UNNEEDED} is ignored",
        "Node group slices: left out, since zeroormaxnodescaling",
        "Node group odd: left out, since 'not a name' cannot be",
    )
    assert tuple(line[: len(start)] for line, start in zip(config.discovery_warnings, starts, strict=True)) == starts


def test_a_cost_limit_is_kept_by_leaving_out_what_has_no_price():
    config = resolved(
        *(found("a", machine_types=("m",)), found("b", machine_types=("m", "n")), found("c", price_per_hour=1)),
        *(found("d", template_type="m"), found("e")),
        settings={"limits": {"costPerHour": 5}},
        machineTypes=[{"name": "m", "pricePerHour": 1}],
    )
    assert (list(members(config)), config.discovery_warnings[0][:26]) == (["a", "c", "d"], "Node groups b, e: left out")


def test_advice_names_the_groups_in_one_line_and_doubts_a_tag_that_every_cluster_has():
    entry = {"type": "aws", "tags": {"k8s.io/cluster-autoscaler/enabled": ""}}
    pools = [{"name": "main", "nodeGroups": [{"name": name} for name in "abc"]}]
    *gaps, doubt = advice(parse_config({**HEAD, "discovery": [entry], "pools": pools}))
    assert [each.startswith("each of the node groups a, b, c has no") for each in gaps] == [True] * 3
    assert "other clusters' groups" in doubt


def test_in_a_dump_the_nodes_labels_stand_in_for_discovery(tmp_path):
    pools = [{"name": "main", "nodeGroups": [{"name": "web", "maxSize": 1, "nodeSelector": {"own": "yes"}}]}]
    priced = [{"name": "m", "pricePerHour": 2}]
    (path := tmp_path / "pools.yaml").write_text(
        yaml.safe_dump({**HEAD, "discovery": [AWS], "pools": pools, "machineTypes": priced})
    )
    objects = [
        a_node("named", labels={"own": "yes", "eks.amazonaws.com/nodegroup": "jobs"}),
        a_node("other", machine_type="m", labels={"eks.amazonaws.com/nodegroup": "jobs"}),
        a_node("namesake", cpu=1, labels={"eks.amazonaws.com/nodegroup": "web"}),
        *(a_pod(name, cpu=3, node=name) for name in ("named", "other")),
        a_pod("waiting", cpu=3),
    ]
    plan = run("plan", "--config", path, "--from", "-", "-o", "json", stdin=dump(*objects)).json
    assert [(each["name"][:4], each["current"], each["target"]) for each in plan["nodeGroups"]] == [
        ("web", 1, 1),
        ("jobs", 1, 2),
        ("web-", 1, 1),
    ]
    assert (plan["cost"]["addedPerHour"], "No provider was asked" in plan["inferred"][0]) == (2, True)
    assert len(poolctl.Cluster.from_objects(objects, config=path).plan().new_nodes) == 1
