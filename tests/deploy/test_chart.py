"""What the Helm chart renders, as a real API server and the real daemon judge it."""

import json

import pytest
import yaml
from api_server import CHART, IMAGE
from programs import SOURCE, run, run_in

MONITORING = "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true"
VALUES = {
    "default": [],
    **{preset.stem: ["--values", preset] for preset in sorted(CHART.glob("presets/*.yaml"))},
    "infiniband-with-no-plugin": ["--values", CHART / "presets/infiniband.yaml", "--set=rdma.resource="],
    "etcd": ["--set=etcd.endpoints={a:2379,[fd00::1]:2379},etcd.secretName=etcd,tls.secretName=ours"],
    "everything-else": [
        "--set=ipv6=true,ports.peers=7000,maxUnavailable=10%,priorityClassName=high,nodeSelector.gpu=yes",
        "--set=image.pullSecrets[0].name=key,registry.nodeSelector.calm=yes,serviceMonitor.labels.release=1",
        "--set=networkPolicy.metricsFrom[0].namespaceSelector.matchLabels.team=monitoring",
        "--set=env[0].name=FI_LOG_LEVEL,env[0].value=warn,resources.limits.memory=64Gi",
        '--set-json=settings={"user_regions": 2000000, "gpudirect": false, "max_heap": "1TiB"}',
        '--set-json=settings.topology_file="/a \\"b\\": <c> # {{d}}\\\\"',
    ],
}
each_set_of_values = pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)


def render(kubernetes, *arguments, release="farheap"):
    return kubernetes.run("helm", "template", release, CHART, IMAGE, MONITORING, *arguments)


def objects_in(manifests):
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(manifests)}


def dry_run(kubernetes, manifests, *arguments):
    how = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", *arguments]
    return kubernetes.attempt("kubectl", "apply", *how, "--filename=-", given=manifests)


@each_set_of_values
def test_the_api_server_accepts_the_chart(kubernetes, values):
    manifests = render(kubernetes, *values)
    ended = dry_run(kubernetes, manifests)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert ended.stdout.count("created (server dry run)") == len(objects_in(manifests)) >= 6


@pytest.mark.parametrize("release", ["1234", "x" * 53, "farheap.a"])
def test_any_name_of_a_release_will_do(kubernetes, release):
    ended = dry_run(kubernetes, render(kubernetes, release=release))
    assert ended.returncode == 0, ended.stderr


def test_the_api_server_accepts_the_example_job(kubernetes):
    ended = dry_run(kubernetes, (SOURCE / "deploy/helm/jacobi-job.yaml").read_text())
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize(
    ("right", "wrong", "error"),
    [
        ("livenessProbe:", "livelinessProbe:", "unknown field"),
        ("maxSurge: 0", "maxSurge: 1", "may not be set when maxUnavailable is non-zero"),
        ("{name: tls, mountPath", "{name: keys, mountPath", 'Not found: "keys"'),
        ("- port: metrics", "- prot: metrics", "unknown field"),
    ],
)
def test_the_api_server_refuses_a_broken_manifest(kubernetes, right, wrong, error):
    ended = dry_run(kubernetes, render(kubernetes).replace(right, wrong))
    assert ended.returncode != 0
    assert error in ended.stderr


@each_set_of_values
def test_the_daemon_accepts_the_settings(kubernetes, image, values):
    for file in objects_in(render(kubernetes, *values))["ConfigMap", "farheap"]["data"].values():
        (image / "tmp/rendered.toml").write_text(file)
        run_in(image, "farheapd", "--check", "--config", "/tmp/rendered.toml")


@each_set_of_values
def test_the_daemon_sees_every_gpu_and_claims_none(kubernetes, values):
    pod = objects_in(render(kubernetes, *values))["DaemonSet", "farheap"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in container["env"]
    assert "nvidia.com" not in json.dumps(container["resources"])
    assert not pod.keys() & {"hostPID", "hostIPC"}


def test_no_pod_is_evicted_and_gke_admits_them_all(kubernetes):
    objects = objects_in(render(kubernetes))
    owners = [one for (kind, _), one in objects.items() if kind in ("DaemonSet", "Deployment")]
    (scope,) = objects["ResourceQuota", "farheap"]["spec"]["scopeSelector"]["matchExpressions"]
    assert scope["values"] == ["system-node-critical"]
    assert [one["spec"]["template"]["spec"]["priorityClassName"] for one in owners] == 3 * scope["values"]


def test_other_pods_reach_only_the_metrics_port(kubernetes):
    objects = objects_in(render(kubernetes))
    policy = objects["NetworkPolicy", "farheap"]["spec"]
    for owner in (("DaemonSet", "farheap"), ("Deployment", "farheap-registry")):
        labels = objects[owner]["spec"]["template"]["metadata"]["labels"]
        assert policy["podSelector"]["matchLabels"].items() <= labels.items()
    assert policy["ingress"] == [
        {"from": [{"podSelector": policy["podSelector"]}]},
        {"ports": [{"protocol": "TCP", "port": 9480}]},
    ]
    # It would keep the daemons from the registry.
    assert ("NetworkPolicy", "farheap") not in objects_in(render(kubernetes, *VALUES["infiniband"]))


def test_the_rules_and_the_dashboard_are_the_repositorys(kubernetes):
    objects = objects_in(render(kubernetes))
    rules = yaml.safe_load((SOURCE / "deploy/prometheus/rules.yml").read_text())
    assert objects["PrometheusRule", "farheap"]["spec"] == rules
    dashboard = json.loads((SOURCE / "deploy/grafana/farheap.json").read_text())
    assert json.loads(objects["ConfigMap", "farheap-dashboard"]["data"]["farheap.json"]) == dashboard


def test_the_chart_is_of_the_packages_version(package):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["appVersion"] == run("dpkg-deb", "--field", package, "Version").strip()


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        ("image.repository=", "set image.repository"),
        ("hostNetwrok=true", "hostNetwrok"),
        ("settings.listen=a:1", "the chart sets listen itself"),
        ("settings.gpu_nics={a,b}", "gpu_nics"),
        ("rdma.enabled=true", "set hostNetwork too"),
        ("etcd.secretName=etcd", "set etcd.endpoints too"),
        ("etcd.endpoints={https://a:2379}", "endpoints"),
    ],
)
def test_a_mistake_in_the_values_is_named(kubernetes, mistake, error):
    ended = kubernetes.attempt("helm", "template", CHART, IMAGE, "--set", mistake)
    assert ended.returncode != 0
    assert error in ended.stderr


def test_an_upgrade_keeps_the_certificates_and_replaces_only_pods_whose_settings_change(kubernetes):
    def state():
        pods = ("daemonset/farheap", "deployment/farheap-registry")
        generations = [kubernetes.get("upgraded", owner)["metadata"]["generation"] for owner in pods]
        return kubernetes.get("upgraded", "secret/farheap-tls")["data"], *generations

    kubernetes.install("upgraded")
    certificates, daemons, registry = state()
    kubernetes.install("upgraded", "--set=settings.workers=2")
    assert state() == (certificates, daemons + 1, registry)
