"""A real Kubernetes cluster on a switch of the test's own. The control plane and the DNS run on the switch.

No range of this cluster is a private one, so that nothing is closed to guests by luck.
"""

import contextlib
import hashlib
import io
import json
import os
import secrets
import subprocess
import tarfile
from pathlib import Path

from tests.harness.node import checked
from tests.harness.rack import Switch
from tests.harness.wait import wait_for
from tests.harness.worker import Worker, layer

PODS, SERVICES, MACHINES = "198.51.100.0/24", "192.0.2.0/24", "203.0.113.0/24"
API_SERVICE = "192.0.2.1"
# An address on the switch that is none of the cluster's, and so stands for the internet.
OUTSIDE = "192.88.99.1"
PAUSE_IMAGE = "docker.io/library/pause:0"

CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_cgroup = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{directory}/cni"
"""

COREFILE = """
. {{
    bind {address}
    kubernetes cluster.local in-addr.arpa {{
        kubeconfig {kubeconfig} test
    }}
    hosts {{
        {hosts}
        fallthrough
    }}
}}
"""


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def pause_image():
    with open("/usr/bin/busybox", "rb") as busybox:
        tree = archive({"busybox": busybox.read()})
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(tree).hexdigest()}"]}
    config = {"architecture": "amd64", "os": "linux", "rootfs": rootfs}
    config["config"] = {"Entrypoint": ["/busybox", "sleep", "inf"]}
    manifest = [{"Config": "config.json", "RepoTags": [PAUSE_IMAGE], "Layers": ["tree.tar"]}]
    texts = {"config.json": config, "manifest.json": manifest}
    return archive({"tree.tar": tree} | {name: json.dumps(value).encode() for name, value in texts.items()})


class Cluster:
    """While it is entered, the calling thread is on the switch."""

    def __init__(self, directory, image, hosts):
        self.directory, self._image, self._hosts = directory, image, hosts
        self.workers = []
        self._programs = layer("kubernetes") / "bin"
        self._kubeconfig = directory / "kubeconfig"
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.switch = self._stack.enter_context(Switch())
            self._stack.enter_context(self.switch.inside())
            with open("/proc/sys/net/ipv4/ip_forward", "w") as of_this_namespace:
                of_this_namespace.write("1")
            self._start_control_plane()
            self._use_its_resolver()
            undo.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, program, *arguments):
        with (self.directory / f"{program}.log").open("a") as log:
            command = ["setpriv", "--pdeathsig=KILL", self._programs / program, *arguments]
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.directory, env={})
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)

    def _use_its_resolver(self):
        """The file is the tools tree's own copy, which ends with the tests."""
        assert "SPACE_TOOLS" in os.environ
        resolvers = Path("/etc/resolv.conf")
        self._stack.callback(resolvers.write_text, resolvers.read_text())
        resolvers.write_text(f"nameserver {self.switch.address}\n")

    def _write_credentials(self):
        names = f"IP:{self.switch.address},IP:{API_SERVICE},DNS:kubernetes.default.svc.cluster.local"
        make = f"openssl req -x509 -noenc -subj /CN=kubernetes -addext subjectAltName={names} -keyout key -out crt"
        subprocess.run(make.split(), cwd=self.directory, check=True, capture_output=True)

        token = secrets.token_hex()
        (self.directory / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://{self.switch.address}:6443", "certificate-authority": f"{self.directory}/crt"}
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        for kind, value in (
            ("cluster", server),
            ("user", {"token": token}),
            ("context", {"cluster": "test", "user": "test"}),
        ):
            config[f"{kind}s"] = [{"name": "test", kind: value}]
        self._kubeconfig.write_text(json.dumps(config))
        self._kubeconfig.chmod(0o600)

    def _start_control_plane(self):
        self._write_credentials()
        self._start("etcd")
        self._start(
            "kube-apiserver",
            *("--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={self.switch.address}"),
            *("--tls-cert-file=crt", "--tls-private-key-file=key", "--token-auth-file=tokens"),
            *("--service-account-issuer=test", "--service-account-key-file=crt"),
            *("--service-account-signing-key-file=key", f"--service-cluster-ip-range={SERVICES}"),
            *("--authorization-mode=RBAC", "--allow-privileged", "--kubelet-preferred-address-types=InternalIP"),
        )
        wait_for(
            lambda: self.tool("kubectl", "get", "--raw=/readyz", check=False).returncode == 0,
            "the API server",
            timeout=300,
            interval=1,
        )

        client = (f"--kubeconfig={self._kubeconfig}", "--leader-elect=false", "--secure-port=0")
        self._start("kube-scheduler", *client)
        self._start("kube-controller-manager", *client, "--root-ca-file=crt", "--node-monitor-grace-period=5m")
        hosts = "\n".join(f"{address} {name}" for name, address in self._hosts.items())
        corefile = COREFILE.format(address=self.switch.address, kubeconfig=self._kubeconfig, hosts=hosts)
        (self.directory / "Corefile").write_text(corefile)
        self._start("coredns")
        (self.directory / "pause.tar").write_bytes(pause_image())

        local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
        metadata = {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        self.apply({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, **local})

    def add_worker(self):
        number = len(self.workers) + 1
        worker = self._stack.enter_context(Worker(self.switch, number, self.directory / f"machine{number}"))
        self.workers.append(worker)
        pods = f"198.51.100.{64 * number}/26"
        self.switch.ip(f"route add {pods} via {worker.address}", f"route replace {SERVICES} via 203.0.113.1")

        directory = worker.directory
        (directory / "cni").mkdir()
        plugin = {"type": "ptp", "ipam": {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]}}
        (directory / "cni/pods.conflist").write_text(
            json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]})
        )
        (directory / "containerd.toml").write_text(CONTAINERD.format(pause=PAUSE_IMAGE, directory=directory))
        worker.start("containerd", "--config", directory / "containerd.toml")
        wait_for(lambda: worker.run("ctr", "version", check=False).returncode == 0, "containerd")
        for image in self.directory / "pause.tar", self._image:
            worker.run("ctr", "--namespace=k8s.io", "images", "import", image)

        (directory / "kubelet.json").write_text(json.dumps(self._kubelet_config()))
        worker.start(
            "kubelet",
            f"--kubeconfig={self._kubeconfig}",
            f"--config={directory}/kubelet.json",
            f"--node-ip={worker.address}",
        )
        # Left to itself, it would size the host's table of connections.
        worker.start(
            "kube-proxy",
            f"--kubeconfig={self._kubeconfig}",
            "--proxy-mode=nftables",
            f"--cluster-cidr={PODS}",
            "--conntrack-max-per-core=0",
            "--oom-score-adj=0",
        )
        for size in "20Gi", "100Gi":
            self.add_volume(worker, size)
        self.kubectl("wait", "--for=create", f"node/{worker.name}", "--timeout=120s")
        self.kubectl("wait", "--for=condition=Ready", f"node/{worker.name}", "--timeout=120s")
        return worker

    def _kubelet_config(self):
        """It takes itself for one with no rights over the host, whose cgroups may have no controllers."""
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "clusterDNS": [self.switch.address],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "featureGates": {"KubeletInUserNamespace": True},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "evictionHard": {"memory.available": "1Mi"},
            "imageGCHighThresholdPercent": 100,
            "makeIPTablesUtilChains": False,
            "syncFrequency": "3s",
        }

    def add_volume(self, worker, size):
        name = f"{worker.name}-{secrets.token_hex(3)}"
        (worker.directory / name).mkdir()
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [worker.name]}
        spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
        spec["local"] = {"path": str(worker.directory / name)}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
        self.apply({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})

    def tool(self, program, *arguments, check=True, input=None):
        environment = {"KUBECONFIG": self._kubeconfig, "HOME": self.directory, "PATH": os.environ["PATH"]}
        command = [self._programs / program, *arguments]
        result = subprocess.run(command, env=environment, input=input, text=True, capture_output=True, timeout=900)
        return checked(result, f"{program} {arguments}") if check else result

    def kubectl(self, *arguments, **options):
        return self.tool("kubectl", *arguments, **options).stdout

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def apply(self, manifest):
        self.kubectl("apply", "--filename=-", input=json.dumps(manifest))
