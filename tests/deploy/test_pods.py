"""The chart's daemons and the example job, run from the image as the API server has stored them."""

import json

import pytest
from api_server import CHART
from pods import Nodes
from programs import SOURCE, TIMEOUT, Background, checksum_in, eventually, run_in

JOB = SOURCE / "deploy/helm/jacobi-job.yaml"
NODES = ["gpu-1", "gpu-2.example"]


@pytest.fixture
def nodes(kubernetes, image, scratch):
    namespace = f"test-{len(list(scratch.iterdir()))}"
    with Nodes(kubernetes, namespace, image, scratch / namespace) as nodes:
        yield nodes


def start_daemons(nodes):
    daemons = [nodes.start("daemonset/farheap", node) for node in NODES]
    return [daemon.await_ready() for daemon in daemons]


def start_job(nodes, iterations=500):
    """Two pods on each node."""
    job = JOB.read_text().replace('"500"', f'"{iterations}"')
    job = job if iterations == 500 else job.replace('"1024"', '"16"')
    nodes.kubernetes.run("kubectl", "create", "--namespace", nodes.namespace, "--filename=-", given=job)
    return [nodes.start("job/jacobi", NODES[index // 2], index) for index in range(4)]


def expect_jacobi_to_run(nodes):
    ranks = start_job(nodes)
    for rank in ranks:
        assert rank.process.wait(TIMEOUT) == 0, rank.process.output()
    assert "rank 1 on gpu-1, direct path to rank 0, proxied path to rank 2" in ranks[1].process.output()
    alone = ranks[0].execute("env", "FARHEAP_RANK=0", "FARHEAP_RANKS=1", "farheap-jacobi")
    assert checksum_in(ranks[0].process.output()) == checksum_in(alone)


def test_the_example_job_runs_on_daemons_that_are_ready_once_the_registry_is_there(nodes):
    nodes.kubernetes.install(nodes.namespace)
    daemons = [nodes.start("daemonset/farheap", node) for node in NODES]
    eventually(lambda: daemons[0].passes("livenessProbe"))
    assert not daemons[0].passes("readinessProbe")

    nodes.start("deployment/farheap-registry", "other").await_ready()
    for daemon in daemons:
        daemon.await_ready()
    assert "mutual TLS" in daemons[0].execute("farheap", "status")
    expect_jacobi_to_run(nodes)


def test_a_job_goes_on_while_an_upgrade_gives_every_daemon_a_new_pod_and_address(nodes):
    nodes.kubernetes.install(nodes.namespace)
    registry = nodes.start("deployment/farheap-registry", "other").await_ready()
    daemons = start_daemons(nodes)
    ranks = start_job(nodes, iterations=1 << 30)

    def await_progress():
        def reports():
            assert all(rank.process.poll() is None for rank in ranks), ranks[0].process.output()
            return ranks[0].process.output().count("iteration ")

        before = reports()
        eventually(lambda: reports() > before)

    await_progress()
    nodes.kubernetes.install(nodes.namespace, "--set=settings.progress=blocking")
    registry.delete()
    nodes.start("deployment/farheap-registry", "another").await_ready()
    for old in daemons:
        old.delete()
        new = nodes.start("daemonset/farheap", old.node).await_ready()
        assert json.loads(new.execute("farheap", "status", "--json"))["progress"] == "blocking"
        await_progress()


def test_a_named_region_survives_new_pods_of_its_daemon_and_its_keeper_but_not_the_charts_removal(nodes):
    def expect_region(daemon):
        assert daemon.execute("farheap", "regions", "save", "weights", "-").startswith("root:")

    nodes.kubernetes.install(nodes.namespace)
    registry = nodes.start("deployment/farheap-registry", "other").await_ready()
    keeper = nodes.start("daemonset/farheap-keeper", NODES[0])
    near, far = start_daemons(nodes)
    near.execute("farheap", "regions", "load", "weights", "/etc/passwd")
    expect_region(far)

    nodes.kubernetes.install(nodes.namespace, "--set=image.tag=next")
    assert nodes.get("daemonset/farheap-keeper")["spec"]["updateStrategy"]["type"] == "OnDelete"
    near.delete()
    registry.delete()
    nodes.start("deployment/farheap-registry", "another").await_ready()
    near = nodes.start("daemonset/farheap", NODES[0]).await_ready()
    expect_region(near)
    expect_region(far)

    keeper.delete()
    keeper = nodes.start("daemonset/farheap-keeper", NODES[0])
    eventually(lambda: "has a keeper again" in near.process.output())
    near.delete()
    near = nodes.start("daemonset/farheap", NODES[0]).await_ready()
    expect_region(near)

    near.delete()
    keeper.delete()
    assert "drops region 'weights'" in keeper.process.output()


def test_the_example_job_runs_with_etcd_and_an_operators_certificates(nodes):
    kubectl = ["kubectl", "--namespace", nodes.namespace]
    nodes.switch.configure("address add 10.77.0.100/24 dev switch")
    nodes.kubernetes.run(*kubectl, "create", "namespace", nodes.namespace)
    run_in(nodes.image, "farheap", "certs", "/tmp/certs", "daemons", "etcd=10.77.0.100")
    certs = nodes.image / "tmp/certs"
    nodes.kubernetes.run(*kubectl, "create", "secret", "generic", "ours", f"--from-file={certs}/daemons")
    etcd = [
        f"--data-dir={nodes.directory}/etcd",
        *(f"--{kind}-client-urls=https://10.77.0.100:2379" for kind in ("listen", "advertise")),
        *(f"--cert-file={certs}/etcd/tls.crt", f"--key-file={certs}/etcd/tls.key"),
        *("--client-cert-auth", f"--trusted-ca-file={certs}/ca.crt"),
    ]
    nodes.enter_context(Background(nodes.directory / "etcd.log", *nodes.switch.enter, "etcd", *etcd))

    values = "tls.secretName=ours,etcd.secretName=ours,etcd.endpoints={10.77.0.100:2379}"
    nodes.kubernetes.install(nodes.namespace, "--values", CHART / "presets/infiniband.yaml", "--set", values)
    assert nodes.get("deployments")["items"] == []
    start_daemons(nodes)
    expect_jacobi_to_run(nodes)
