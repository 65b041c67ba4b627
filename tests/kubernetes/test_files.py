"""The files in deploy/, with no cluster: the chart's checks and what it renders, and the EKS reference on mocks."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.harness.chart import CHART
from tests.harness.lan import own_network
from tests.harness.node import REPO
from tests.harness.worker import layer

pytestmark = pytest.mark.essential

STORE = {"url": "https://s3.test/bucket"}


def helm(*arguments, **values):
    command = [layer("kubernetes") / "bin/helm", *arguments, CHART, "--values=-"]
    with own_network():
        return subprocess.run(command, input=json.dumps({"image": "x"} | values), text=True, capture_output=True)


def render(*options, **values):
    result = helm("template", *options, "space", **values)
    assert result.returncode == 0, result.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(result.stdout) if each}


def node_container(objects):
    return objects["StatefulSet", "space"]["spec"]["template"]["spec"]["containers"][0]


def job_name(**values):
    return next(name for kind, name in render(**values) if kind == "Job")


def test_the_chart_passes_its_lint():
    result = helm("lint", "--strict")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": ""}, "set image"),
        ({"replica": 2}, "'replica' not allowed"),
        ({"replicas": 2}, "needs store.url"),
        ({"replicas": None}, "needs store.url"),
        ({"store": STORE | {"accessKey": "key"}}, "needs store.secretKey.secret"),
        ({"pool": {"hostPath": "/dev/md0"}}, "two or more replicas"),
        ({"pool": {"size": "100G"}}, "/pool/size"),
        ({"state": {"hostPath": "/srv"}}, "needs database.hosts"),
        ({"database": {"hosts": ["db.test"]}}, "needs database.ca"),
        ({"cluster": {"networks": ["192.0.2.256/24"]}}, "/cluster/networks/0"),
        ({"organizations": {"acme": {"limits": {"vcpus": 1}}}}, "'vcpus' not allowed"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, cause):
    result = helm("template", **values)
    assert result.returncode != 0
    assert cause in result.stderr


def test_the_ingress_and_the_certificate_cover_the_ports_wildcard():
    objects = render(ingress={"enabled": True, "host": "api.test"}, settings={"sandbox_domain": "ports.test"})

    spec = objects["Ingress", "space"]["spec"]
    assert [rule["host"] for rule in spec["rules"]] == spec["tls"][0]["hosts"] == ["api.test", "*.ports.test"]
    (settings,) = [each["value"] for each in node_container(objects)["env"] if each["name"] == "SPACE_SETTINGS"]
    assert "api.test" in json.loads(settings)["tls_names"]


def test_the_service_monitor_selects_one_service_and_refers_to_what_exists():
    objects = render(serviceMonitor={"enabled": True, "labels": {"release": "prometheus"}})

    spec = objects["ServiceMonitor", "space"]["spec"]
    wanted = spec["selector"]["matchLabels"].items()
    assert [key for key, each in objects.items() if wanted <= each["metadata"]["labels"].items()] == [
        ("Service", "space")
    ]
    (endpoint,) = spec["endpoints"]
    key = endpoint["authorization"]["credentials"]
    assert key["key"] in objects["Secret", key["name"]]["data"]
    assert ("ConfigMap", endpoint["tlsConfig"]["ca"]["configMap"]["name"]) in objects


def test_a_block_volume_is_a_device():
    assert node_container(render(pool={"volumeMode": "Block"}))["volumeDevices"] == [
        {"name": "pool", "devicePath": "/pool"}
    ]


def test_what_the_job_applies_restarts_no_pod_and_stays_text():
    templates = {"tools": {"dockerfile": "FROM scratch\nRUN echo \"$(id)\" '{{ .Release.Name }}' # é"}}
    plain, changed = render(store=STORE), render(store=STORE, templates=templates, replicas=3)

    assert plain["StatefulSet", "space"]["spec"]["template"] == changed["StatefulSet", "space"]["spec"]["template"]
    assert json.loads(changed["ConfigMap", "space"]["data"]["wanted.json"])["templates"] == templates
    assert job_name() == job_name() != job_name(templates=templates)


def test_the_values_for_kind_use_the_port_that_kind_publishes():
    kind = yaml.safe_load((REPO / "deploy/kind/cluster.yaml").read_text())
    service = render(f"--values={REPO}/deploy/kind/values.yaml")["Service", "space"]

    assert service["spec"]["ports"][0]["nodePort"] == kind["nodes"][0]["extraPortMappings"][0]["containerPort"]


def test_the_eks_reference_is_valid_and_gives_the_chart_values_that_it_takes(tmp_path):
    tools = layer("opentofu")
    shutil.copytree(REPO / "deploy", tmp_path / "deploy")

    def tofu(*arguments):
        with own_network():
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            command = [tools / "bin/tofu", f"-chdir={tmp_path}/deploy/eks", *arguments, "-no-color"]
            result = subprocess.run(command, text=True, capture_output=True, env={"HOME": tmp_path})
        assert result.returncode == 0, result.stdout[-5000:] + result.stderr
        return result.stdout

    tofu("fmt", "-check", "-recursive")
    tofu("init", f"-plugin-dir={tools}/plugins")
    tofu("validate")
    report = [json.loads(line) for line in tofu("test", "-json", "-verbose").splitlines()]

    assert report[-1]["test_summary"]["passed"] == 3
    state = next(each["test_state"] for each in report if "test_state" in each)
    (release,) = [each for each in state["values"]["root_module"]["resources"] if each["type"] == "helm_release"]
    options = []
    for number, text in enumerate(release["values"]["values"]):
        (tmp_path / f"{number}.yaml").write_text(text)
        options.append(f"--values={tmp_path}/{number}.yaml")
    objects = render(*options)
    assert ("ServiceAccount", "space") in objects
    assert "volumeClaimTemplates" not in objects["StatefulSet", "space"]["spec"]
