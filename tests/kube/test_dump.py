import codecs
import json
from random import Random

import pytest
import yaml

from poolctl.kube import collector, json_stream, source
from poolctl.kube.decode import cluster_from_objects
from poolctl.kube.dump import read_dumps
from poolctl.model.errors import InputError
from poolctl.testing import a_node, a_pod, node_affinity, queued_pods

NODE = a_node("n1", cpu=4, created="2026-01-01T00:00:00Z", unschedulable=True)
PODS = queued_pods(3, "web", cpu="0.5", memory="1Gi", labels={"version": "1.10"}, priority=7)
OBJECTS = [NODE, *PODS]
CLEAN = cluster_from_objects(OBJECTS)


def listed(objects, kind="List"):
    return {"apiVersion": "v1", "items": objects, "kind": kind, "metadata": {"resourceVersion": ""}}


def kindless(objects):
    return [{key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in objects]


TYPED = [listed(kindless([NODE]), "NodeList"), listed(kindless(PODS), "PodList")]
AS_JSON = json.dumps(listed(OBJECTS), indent=4)
AS_YAML = yaml.safe_dump(json.loads(AS_JSON))
OTHER_KINDS = [
    {"apiVersion": "longhorn.io/v1beta2", "kind": "Node", "metadata": {"name": "n2"}, "spec": {"taints": 1}},
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"kind": "Pod"}},
    {"apiVersion": "example.com/v1", "kind": "AllowList", "metadata": {"name": "c"}},
]


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        paths = [tmp_path / f"dump{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dumps(paths)

    return read


@pytest.fixture(params=["whole", "streamed"])
def _any_window(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(json_stream, "WINDOW", 97)


FORMS = {
    "json": AS_JSON,
    "yaml": AS_YAML,
    "json-array": json.dumps(OBJECTS),
    "json-lines": "\n".join(map(json.dumps, OBJECTS)),
    "json-documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "typed-lists-json": "".join(map(json.dumps, TYPED)),
    "typed-lists-kind-first": "".join(json.dumps({"kind": each["kind"]} | each) for each in TYPED),
    "typed-lists-yaml": yaml.safe_dump_all(TYPED),
    "list-of-lists": json.dumps(listed(TYPED)),
    "manifests": yaml.safe_dump_all(OBJECTS),
    "empty-documents": "---\n# nothing\n---\n" + yaml.safe_dump_all([None, *OBJECTS, None]) + "---\n",
    "flow-yaml": yaml.safe_dump(listed(OBJECTS), default_flow_style=True),
    "anchors": yaml.safe_dump(listed([NODE, *(each | {"spec": PODS[0]["spec"]} for each in PODS)])),
    "bom-json": codecs.BOM_UTF8 + AS_JSON.encode(),
    "bom-yaml": codecs.BOM_UTF8 + AS_YAML.encode(),
    "crlf-json": AS_JSON.replace("\n", "\r\n"),
    "crlf-yaml": AS_YAML.replace("\n", "\r\n"),
    "powershell-json": AS_JSON.encode("utf-16"),
    "powershell-yaml": AS_YAML.encode("utf-16"),
    "bare-numbers-json": AS_JSON.replace('"0.5"', "0.5").replace('"4"', "4").replace('"1Gi"', str(2**30)),
    "nothing-quoted-yaml": AS_YAML.replace("''", '""').replace("'", ""),
    "comment-above-json": "# prod\n" + AS_JSON,
    "other-kinds": json.dumps(listed([*OTHER_KINDS, NODE, *OTHER_KINDS, *PODS])),
    "twice": AS_JSON + AS_JSON,
}


@pytest.mark.usefixtures("_any_window")
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cluster(read, form):
    assert read(FORMS[form]) == CLEAN
    assert (len(CLEAN.nodes), len(CLEAN.pods)) == (1, 3)


def test_several_files_are_one_cluster(read):
    assert read(json.dumps(NODE), yaml.safe_dump_all(PODS), json.dumps(listed([]))) == CLEAN


@pytest.mark.usefixtures("_any_window")
def test_a_caller_can_see_objects_of_every_kind(tmp_path):
    (tmp_path / "dump").write_text(json.dumps(listed([*OBJECTS, *OTHER_KINDS])))
    seen = []
    assert read_dumps([tmp_path / "dump"], on_object=lambda content: seen.append(json.loads(bytes(content)))) == CLEAN
    assert all(each in seen for each in (*OBJECTS, *OTHER_KINDS))


def test_of_two_copies_the_later_version_counts(read):
    old, new = (a_pod(node=node) for node in (None, "n1"))
    old["metadata"]["resourceVersion"], new["metadata"]["resourceVersion"] = "9", "10"
    for order in ((old, new), (new, old)):
        assert [pod.node_name for pod in read(*map(json.dumps, order)).pods] == ["n1"]


def test_one_page_of_a_list_is_stale(read):
    assert "only a page" in read(json.dumps(listed(OBJECTS) | {"metadata": {"continue": "abc"}})).stale


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_is_cut_only_between_items(read, monkeypatch, seed):
    """Strings and nested lists may look like the seam between two items."""
    random, indent = Random(seed), Random(seed).choice([None, 2])
    decoys = ['},{"apiVersion": "v1", "kind"', '"}, {"', "\\", "]}", "é✓"]
    pods = [
        a_pod(f"p{n}", annotations={"note": random.choice(decoys) * random.randint(0, 40)}, labels={"n": str(n)})
        | {"nested": [{"apiVersion": "v1", "kind": "Pod"}] * random.randint(0, 9)}
        for n in range(60)
    ]
    monkeypatch.setattr(json_stream, "WINDOW", random.randint(20, 6000))
    assert read(json.dumps(listed(pods), indent=indent, ensure_ascii=False)) == cluster_from_objects(pods)


@pytest.mark.usefixtures("_any_window")
@pytest.mark.parametrize(
    "text", [AS_JSON, AS_YAML[: AS_YAML.rindex("kind: List") + len("kind: List")]], ids=["json", "yaml"]
)
def test_a_list_that_is_cut_off_anywhere_is_refused(read, text):
    for length in range(0, len(text), 23):
        with pytest.raises(InputError, match="dump0"):
            read(text[:length])


def with_value(old, new):
    assert old in AS_JSON
    return AS_JSON.replace(old, new, 1)


BAD = {
    "empty": ("", "the dump is empty"),
    "only-comments": ("# nothing\n---\n", "the dump is empty"),
    "cut-json": (AS_JSON[:-40], "the dump is cut off"),
    "cut-yaml": (AS_YAML[: AS_YAML.rindex("kind: List")], "the dump is cut off"),
    "cut-in-an-item": (AS_YAML[: AS_YAML.rindex("  spec:")], "web-2: lacks the field `spec`; the dump is cut off"),
    "quantity": (
        with_value('"1Gi"', '"1GB"'),
        "Pod default/web-0: spec.containers[0].resources.requests.memory: '1GB'",
    ),
    "toleration": (json.dumps(a_pod(tolerations=[{"operator": "exists"}])), "spec.tolerations[0].operator"),
    "operator": (json.dumps(a_pod(affinity=node_affinity("zone", "in", "a"))), "matchExpressions[0].operator"),
    "negative": (with_value('"0.5"', "-1"), "Pod default/web-0: spec.containers[0].resources.requests.cpu"),
    "huge": (with_value('"1Gi"', '"9e99"'), "above the limit of 1Ei"),
    "node-quantity": (with_value('"4"', '"four"'), "Node n1: status.allocatable.cpu: 'four'"),
    "time": (with_value("2026-01-01T00:00:00Z", "01/02/2026"), "Node n1: metadata.creationTimestamp: '01/02/2026'"),
    "year-0": (with_value("2026-01-01T00:00:00Z", "0001-01-01T00:00:00+01:00"), "Node n1: metadata.creationTimestamp"),
    "type": (with_value('"priority": 7', '"priority": "high"'), "Pod default/web-0: spec.priority: expected `int`"),
    "label": (with_value('"1.10"', "1.10"), "Pod default/web-0: metadata.labels"),
    "no-name": (with_value('"name": "web-0"', '"nome": "x"'), "item 2 (Pod): metadata: lacks the field `name`"),
    "no-containers": (json.dumps(a_pod(containers=[])), "Pod default/pod: spec.containers: is empty"),
    "lower-case-kind": (with_value('"Pod"', '"pod"'), "did you mean Pod?"),
    "misspelt-kind": (with_value('"Node"', '"Nod"'), "did you mean Node?"),
    "punctuated-kind": (with_value('"Node"', '"Node."'), "'Node.' is not the name of a kind"),
    "phase": (json.dumps(a_pod(phase="Completed")), "Pod default/pod: status.phase: invalid enum value 'Completed'"),
    "no-kind": (json.dumps(listed(kindless(PODS))), "it has no kind"),
    "two-versions": (json.dumps([a_pod(cpu=1), a_pod(cpu=2)]), "Pod default/pod: appears twice"),
    "saved-error": ('{"kind": "Status", "apiVersion": "v1", "code": 403}', "an error that was saved"),
    "kubectl-table": ("NAME   READY\nweb-0  1/1\n", "is the text 'NAME READY web-0 1/1', not a Kubernetes object"),
    "no-break-space": ("apiVersion:\u00a0v1\nkind:\u00a0Pod\n", "has a no-break space after a key"),
    "no-break-space-in-braces": ("kind: Pod\nspec: {overhead: {cpu:\u00a07}}\n", "no-break space after its colon"),
    "markdown-fence": (f"```json\n{AS_JSON}\n```", "begins with ```"),
    "syntax": (with_value('"n1",', '"n1"'), "invalid JSON"),
    "tab": ("kind: Pod\n\tspec: 1\n", "dump0:2: invalid YAML"),
    "template": ("kind: Pod\nmetadata: {{ .Values.meta }}\n", "template"),
    "repeated-key": ("kind: Pod\nkind: Node\n", "appears twice"),
    "binary": (b"\x1f\x8b\x08\x00" + bytes(range(256)), "is not UTF-8"),
    "latin-1": (with_value("1.10", "é").encode("latin-1"), "Pod default/web-0: Invalid UTF-8"),
    "latin-1-in-a-lists-key": (with_value('"apiVersion"', '"é"').encode("latin-1"), "Invalid UTF-8"),
    "vast-number-in-a-list": (with_value('"v1"', '"v1", "size": 1e999'), "Number out of range"),
    "deep-json": ('{"kind": "Pod", "a": ' + "[" * 100_000, "nested deeper"),
    "deep-lists": ("[" * 40 + "{}" + "]" * 40, "nested deeper"),
    "deep-yaml": ("a: " + "[" * 200, "nested deeper"),
    "alias-bomb": (
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "aliases expand to more than the limit",
    ),
}


@pytest.mark.usefixtures("_any_window")
@pytest.mark.parametrize("fault", BAD)
def test_bad_input_names_the_file_object_and_field(read, fault):
    content, message = BAD[fault]
    with pytest.raises(InputError, match="dump0") as raised:
        read(content)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (source, "MAX_DUMP_BYTES", 1000, "larger than the limit"),
        (source, "MAX_OBJECT_BYTES", 20_000, "an object larger than the limit"),
        (collector, "MAX_OBJECTS", 2, "more pods than the limit of 2"),
    ],
)
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_limits(read, monkeypatch, module, limit, value, message, write):
    monkeypatch.setattr(json_stream, "WINDOW", 1000)
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match=message):
        read(write(listed([*OBJECTS, a_pod(annotations={"a": "x" * 60_000})])))


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_a_list_may_be_larger_than_any_object(read, monkeypatch, write):
    monkeypatch.setattr(json_stream, "WINDOW", 1000)
    monkeypatch.setattr(source, "MAX_OBJECT_BYTES", 20_000)
    assert len(read(write(listed(queued_pods(200)))).pods) == 200


@pytest.mark.parametrize("labels", [{None: "a"}, {"a": "\ud800"}, {"a": object()}], ids=["key", "text", "value"])
def test_objects_that_are_not_json_are_refused(labels):
    with pytest.raises(InputError, match="item 2 is not plain data"):
        cluster_from_objects([NODE, a_pod(labels=labels)])
