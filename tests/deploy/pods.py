"""Does as much of a kubelet's work as the chart's pods need: their files, variables, user and namespaces.

Each pod has a network namespace, also one that asks for its node's. Resources, runtime classes and seccomp
profiles are ignored.
"""

import base64
import contextlib
import os
import signal
import sys

from network import Host, Switch
from programs import TIMEOUT, Background, attempt, eventually, run


class Pod(contextlib.ExitStack):
    def __init__(self, nodes, owner, node, index=None):
        """`owner` is an object that has a template for pods, as the API server has stored it."""
        super().__init__()
        self.nodes, self.node = nodes, node
        template = owner["spec"]["template"]
        self.spec, self.labels = template["spec"], template["metadata"]["labels"]
        (self.container,) = self.spec["containers"]
        self.host = self.enter_context(Host())
        self.address = nodes.switch.plug_in(self.host)
        self.directory = nodes.directory / self.address
        self.directory.mkdir()
        self.name = f"{owner['metadata']['name']}-{self.address[8:] if index is None else index}"
        self.variables = self._variables() | ({} if index is None else {"JOB_COMPLETION_INDEX": index})
        self.sandbox = self._sandbox()
        self.process = self.enter_context(
            Background(self.directory / f"{self.name}.log", *self.sandbox, *self.container["command"])
        )

    def _variables(self):
        fields = {
            "spec.nodeName": self.node,
            "status.podIP": self.address,
            "metadata.namespace": self.nodes.namespace,
            **{f"metadata.labels['{key}']": value for key, value in self.labels.items()},
        }
        return {"PATH": "/usr/bin", "HOSTNAME": self.name} | {
            one["name"]: one["value"] if "value" in one else fields[one["valueFrom"]["fieldRef"]["fieldPath"]]
            for one in self.container.get("env", [])
        }

    def _provide(self, volume):
        if "hostPath" in volume:
            place = self.nodes.directory / self.node / volume["hostPath"]["path"].lstrip("/")
            if volume["hostPath"]["type"] == "DirectoryOrCreate":
                place.mkdir(parents=True, exist_ok=True)
            return place
        place = self.directory / volume["name"]
        place.mkdir()
        if "emptyDir" in volume:
            place.chmod(0o777)
            return place
        if source := volume.get("secret"):
            data = self.nodes.get(f"secret/{source['secretName']}")["data"]
            files = {name: base64.b64decode(text) for name, text in data.items()}
        else:
            source = volume["configMap"]
            data = self.nodes.get(f"configmap/{source['name']}")["data"]
            files = {item["path"]: data[item["key"]].encode() for item in source["items"]}
        for name, contents in files.items():
            (place / name).write_bytes(contents)
            (place / name).chmod(source["defaultMode"])
            os.chown(place / name, 0, self.spec["securityContext"].get("fsGroup", 0))
        return place

    def _sandbox(self):
        image = self.nodes.image
        command = [*self.host.enter, "bwrap", "--die-with-parent", "--as-pid-1", "--clearenv"]
        command += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", self.name]
        command += ["--ro-bind", image, "/", "--ro-bind", self.nodes.names, "/etc/hosts"]
        command += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", self._own_sysfs(), "/sys"]
        volumes = {volume["name"]: self._provide(volume) for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            (image / mount["mountPath"].lstrip("/")).mkdir(parents=True, exist_ok=True)
            command += [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                volumes[mount["name"]],
                mount["mountPath"],
            ]
        for name, value in self.variables.items():
            command += ["--setenv", name, value]

        rights = self.spec["securityContext"] | self.container["securityContext"]
        command += ["setpriv", f"--reuid={rights['runAsUser']}", f"--regid={rights.get('runAsGroup', 0)}"]
        command += [f"--groups={rights.get('fsGroup', 0)}", "--pdeathsig=keep"]
        if not rights.get("privileged"):
            added = [f"+{name.lower()}" for name in rights["capabilities"].get("add", [])]
            command += ["--inh-caps=-all", "--bounding-set=" + ",".join(["-all", *added])]
        return command

    def _own_sysfs(self):
        """It shows the NICs of the namespace in which it is mounted."""
        place = self.directory / "sys"
        place.mkdir()
        run(*self.host.enter, "mount", "--read-only", "--types=sysfs", "sysfs", place)
        self.callback(run, "umount", place)
        return place

    def passes(self, probe):
        assert self.process.poll() is None, self.process.output()
        target = self.container[probe]["httpGet"]
        (port,) = [
            port["containerPort"] for port in self.container["ports"] if port["name"] == target["port"]
        ]
        fetch = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1], timeout=60)"
        url = f"http://{self.address}:{port}{target['path']}"
        return attempt(*self.host.enter, sys.executable, "-c", fetch, url).returncode == 0

    def await_ready(self):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            eventually(lambda probe=probe: self.passes(probe))
        return self

    def execute(self, *command):
        return run(*self.sandbox, *command)

    def delete(self):
        os.kill(self.process.child(), signal.SIGTERM)
        assert self.process.wait(TIMEOUT) == 0, self.process.output()
        self.close()


class Nodes(contextlib.ExitStack):
    """The pods of one namespace, on nodes that are each a directory."""

    def __init__(self, kubernetes, namespace, image, directory):
        super().__init__()
        self.kubernetes, self.namespace, self.image, self.directory = kubernetes, namespace, image, directory
        self.pods = []
        self.switch = self.enter_context(Switch())
        directory.mkdir()
        self.names = directory / "hosts"
        self.names.write_text("127.0.0.1 localhost\n")
        (image / "etc/hosts").touch()

    def get(self, what):
        return self.kubernetes.get(self.namespace, what)

    def start(self, owner, node, index=None):
        pod = self.enter_context(Pod(self, self.get(owner), node, index))
        for service in self.get("services")["items"]:
            address = service["spec"]["clusterIP"]
            if address != "None" and service["spec"]["selector"].items() <= pod.labels.items():
                # The pod answers for that address without having it, as behind kube-proxy.
                pod.host.configure(f"route add local {address} dev lo")
                for other in self.pods:
                    if other.host.poll() is None:
                        other.host.configure(f"neighbour flush to {address}")
                with self.names.open("a") as names:
                    names.write(f"{address} {service['metadata']['name']}.{self.namespace}.svc\n")
        self.pods.append(pod)
        return pod
