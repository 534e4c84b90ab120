import gzip
import random
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolctl.model.taints import Taint
from poolctl.providers.ec2.user_data import Cluster, read_user_data
from tests.providers.stand_ins.booting import booted, decoded, parts_of
from tests.providers.stand_ins.ec2 import NODE_CONFIG, encoded

EKS = Cluster("prod", "https://eks.example", "ZWtz", "172.20.0.0/16")
HOLD = Taint("poolctl.io/hold")
SCRIPT = "#!/bin/bash\nFrom here\n--//x\necho 'é'\n"


def mime(*parts):
    body = "".join(f"--//\nContent-Type: {kind}\n\n{text}\n" for kind, text in parts)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="//"\n\n{body}--//--\n'


def kubelet(text):
    return mime(("application/node.eks.aws", f"{NODE_CONFIG}  kubelet: {text}"), ("text/x-shellscript", SCRIPT))


def merged(content, family="AL2023", labels=None, taints=(HOLD,)):
    return read_user_data(encoded(content), family, "").merged(labels or {"pool": "main"}, taints, EKS)


@pytest.mark.parametrize("family", ["AL2023", "Bottlerocket"])
def test_with_no_user_data_a_machine_joins_by_what_eks_says(family):
    assert booted(merged("", family)) == (EKS[:2], {"pool": "main"}, ["poolctl.io/hold=:NoSchedule"])


@pytest.mark.parametrize(
    "own",
    [
        "{flags: ['--node-labels=own=1,pool=old'], config: {registerWithTaints: ["
        "{key: a, value: b, effect: NoExecute}]}}",
        "{flags: ['--node-labels=own=1', '--register-with-taints=a=b:NoExecute,karpenter.sh/unregistered:NoExecute']}",
    ],
)
@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda t: gzip.compress(t.encode())],
)
def test_the_templates_own_labels_taints_and_scripts_are_kept(own, saved):
    result = merged(saved(kubelet(own)))
    taints = ["a=b:NoExecute", "poolctl.io/hold=:NoSchedule"]
    assert booted(result) == (("prod", "https://prod.example"), {"own": "1", "pool": "main"}, taints)
    assert parts_of(result)[1] == ("text/x-shellscript", SCRIPT.encode())


@pytest.mark.parametrize("taints", ['a = "b:NoExecute"', 'a = ["b:NoExecute"]'])
def test_bottlerockets_settings_are_kept(taints):
    own = 'settings.motd = "hi"\n[settings.kubernetes.node-labels]\n"x.io/own" = "1"\n'
    own += f"[settings.kubernetes.node-taints]\n{taints}"
    result = merged(own, None, taints=[HOLD, Taint("a", "c")])
    expected = ["a=b:NoExecute", "a=c:NoSchedule", "poolctl.io/hold=:NoSchedule"]
    assert booted(result)[1:] == ({"x.io/own": "1", "pool": "main"}, expected)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r")), st.sampled_from(["y", "1e3", "null", "010", ""]))
def test_users_text_stays_text(text, value):
    script = f"#!/bin/sh\n{text}\n"
    result = merged(script, labels={"a.b/c": value}, taints=[Taint("t", value)])
    assert parts_of(result)[0] == ("text/x-shellscript", script.encode())
    assert booted(result)[1:] == ({"a.b/c": value}, [f"t={value}:NoSchedule"])
    escaped = "".join(f"\\U{ord(each):08x}" for each in text)
    result = merged(f'[settings]\nmotd = "{escaped}"', "Bottlerocket", labels={"a.b/c": value})
    assert (tomllib.loads(decoded(result).decode())["settings"]["motd"], booted(result)[1]) == (text, {"a.b/c": value})


def test_labels_that_would_stop_the_kubelet_are_left_to_the_controller():
    labels = dict.fromkeys(("node-role.kubernetes.io/web", "k8s.io/a", "node.kubernetes.io/b", "notk8s.io/c"), "1")
    assert list(booted(merged("", labels=labels))[1]) == ["node.kubernetes.io/b", "notk8s.io/c"]


def test_what_outgrows_the_limit_is_zipped():
    assert booted(merged("#!/bin/sh\n" + "true\n" * 3270))[1] == {"pool": "main"}


def test_custom_user_data_is_left_as_it_is():
    assert decoded(merged("anything", "Custom")) == b"anything"


@pytest.mark.parametrize(
    ("content", "family", "message"),
    [
        ("#!/bin/sh\n/etc/eks/bootstrap.sh prod", None, "set imageFamily"),
        ("echo", "AL2023", "starts with #!"),
        ('Content-Type: multipart/mixed; boundary="a"\n\n--b\n', "AL2023", "boundary"),
        (kubelet("{flags: {"), "AL2023", "NodeConfig"),
        (kubelet("{flags: 3}"), "AL2023", "flags"),
        ("settings = 3", "Bottlerocket", "TOML"),
        ("#!/bin/sh\n#" + random.Random(0).randbytes(20000).hex(), "AL2023", "16 KiB"),
        (gzip.compress(bytes(2**21)), "AL2023", "1 MiB"),
    ],
    ids=range(8),
)
def test_what_cannot_be_merged_is_refused(content, family, message):
    with pytest.raises(ValueError, match=message):
        merged(content, family)
