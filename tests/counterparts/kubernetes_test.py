"""`halyard launch kubernetes`, against the published schemas and a real control plane. There is no kubelet, so the
test itself starts the pods that the Job controller makes."""
import base64
import json
import os
import re
import urllib.request
from pathlib import Path

import pytest

from machines import JOB, assert_matches_local_run, connected, read_json
from support import CACHE, HALYARD, conda_forge, debian, eventually, pypi

VERSION = "1.34.3"
TFJOB_SCHEMA = ("https://raw.githubusercontent.com/kubeflow/training-operator/v1.9.0/"
                "manifests/base/crds/kubeflow.org_tfjobs.yaml")
# Neither YAML nor Kubernetes may read anything into these.
ODD_FOLDER = '/mnt/runs/a: b #"c" $(HALYARD_RANK) é\u2028'
ODD_NAME = "9 Trial: yes\n--- {é}"
LAUNCH = ["launch", "kubernetes", *JOB, f"name={json.dumps(ODD_NAME)}", "--image=example.com/halyard:1",
          "--volume=runs:/mnt", f"--job_dir={ODD_FOLDER}"]
EVERYTHING = ["--name=no", "--namespace=default", "--ps=2", "--workers=3", "--evaluator", "--gpus=2", "--cpus=0.5",
              "--memory=8Gi", "--secret=123"]


def manifests(box, *words):
    box.run("sh", "-c", '"$@" >manifests.yaml', "sh", HALYARD, *LAUNCH, *words)
    return box.folder / "manifests.yaml"


class ControlPlane:
    def __init__(self, box, machine):
        debian("openssl")
        etcd = conda_forge("etcd", "3.4.16")
        server = conda_forge("kubernetes-server", VERSION)
        self.client = conda_forge("kubernetes-client", VERSION) / "kubectl"
        self.machine = machine
        machine.run("openssl", "genrsa", "-out", "accounts.key", "2048")
        (machine.home / "tokens.csv").write_text("test-token,tester,1,system:masters\n")
        machine.start(etcd / "etcd", "--data-dir=/run/etcd")
        machine.start(server / "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certificates",
                      f"--advertise-address={machine.address}", "--service-cluster-ip-range=10.1.0.0/24",
                      "--token-auth-file=tokens.csv", "--service-account-issuer=test",
                      "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
                      "--disable-admission-plugins=ServiceAccount")
        self.kubectl("config", "set-cluster", "test", "--server=https://127.0.0.1:6443", "--insecure-skip-tls-verify")
        self.kubectl("config", "set-credentials", "test", "--token=test-token")
        self.kubectl("config", "set-context", "test", "--cluster=test", "--user=test")
        self.kubectl("config", "use-context", "test")
        eventually(lambda: machine.listens(6443) and machine.start(self.client, "get", "--raw=/readyz").wait() == 0)
        machine.start(server / "kube-controller-manager", "--kubeconfig=.kube/config", "--controllers=job",
                      "--leader-elect=false", "--secure-port=0")

    def kubectl(self, *words):
        return self.machine.run(self.client, *words)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))


def start_pod(box, plane, machine, pod, environment=None):
    """Does a kubelet's work: mounts the volumes, expands the arguments, and starts the container's command."""
    container, = pod["spec"]["containers"]
    environment = dict(environment or {})
    for variable in container.get("env", []):
        field, key = re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", variable["valueFrom"]["fieldRef"]["fieldPath"]).groups()
        environment[variable["name"]] = pod["metadata"][field][key]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    # What is added to /etc stays on that machine.
    machine.run("sh", "-ec", "mkdir /run/etc /run/work; mount -t overlay none /etc "
                "-o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work; mount --bind $0 /etc/hosts",
                box.folder / "hosts")
    for mount in container["volumeMounts"]:
        volume = volumes[mount["name"]]
        source = box.folder / "claim" if "persistentVolumeClaim" in volume else machine.home / mount["name"]
        source.mkdir(exist_ok=True)
        if "configMap" in volume:
            for name, text in plane.get("configmap", volume["configMap"]["name"])["data"].items():
                (source / name).write_text(text)
        if "secret" in volume:
            for name, text in plane.get("secret", volume["secret"]["secretName"])["data"].items():
                (source / name).write_bytes(base64.b64decode(text))
                (source / name).chmod(volume["secret"]["defaultMode"])
        machine.run("sh", "-ec", 'mkdir -p "$1"; mount --bind "$0" "$1"', source, mount["mountPath"])
    words = [re.sub(r"\$\$|\$\((\w+)\)", lambda found: environment.get(found[1], found[0]) if found[1] else "$", word)
             for word in container["command"] + container["args"]]
    assert words[0] == "halyard"
    return machine.start(HALYARD, *words[1:], env=environment)


def assert_pods_ran_the_job(box, roles):
    for role in roles:
        role.finish()
    folder = box.folder / "claim" / Path(ODD_FOLDER).relative_to("/mnt")
    assert read_json(folder / "job.json")["name"] == ODD_NAME
    assert_matches_local_run(box, folder)


@pytest.mark.parametrize("words", [[], EVERYTHING])
def test_manifests_fit_the_published_schemas(box, words):
    validate = pypi("kubernetes-validate==1.34.1") / "kubernetes-validate"
    for version in ("1.31", "1.34"):
        output = box.run(validate, "--strict", "--kubernetes-version", version, manifests(box, *words))
        assert output.count("passed for resource") == 4, output


def test_the_pods_of_an_indexed_job_run_it(box):
    name = "job-9-trial-yes"
    control, *machines = connected(box, "control", *(f"{name}-{index}.{name}" for index in range(4)))
    plane = ControlPlane(box, control)
    plane.kubectl("apply", "--validate=strict", "--dry-run=server", "--filename", manifests(box, *EVERYTHING))
    plane.kubectl("apply", "--validate=strict", "--filename", manifests(box))
    eventually(lambda: len(plane.get("pods")["items"]) == 4)
    service = plane.get("service", name)
    pods = sorted(plane.get("pods")["items"], key=lambda pod: pod["spec"]["hostname"])
    for machine, pod in zip(machines, pods):
        # What makes the cluster's DNS give a pod the name that `connected` has given it.
        assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == (machine.name, name)
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert_pods_ran_the_job(box, [start_pod(box, plane, machine, pod) for machine, pod in zip(machines, pods)])


def test_a_tfjob_fits_kubeflows_schema_and_its_pods_run_the_job(box):
    schema = Path(os.environ.get("TFJOB_SCHEMA", CACHE / "tfjobs-v1.9.0.yaml"))
    if not schema.exists():
        try:
            schema.write_bytes(urllib.request.urlopen(TFJOB_SCHEMA, timeout=30).read())
        except OSError as error:
            pytest.skip(f"cannot fetch {TFJOB_SCHEMA} ({error}); TFJOB_SCHEMA may name a copy")
    tasks = [("Chief", 0), ("PS", 0), ("Worker", 0), ("Worker", 1)]
    hosts = [f"run-{role.lower()}-{index}.default.svc" for role, index in tasks]
    control, *machines = connected(box, "control", *hosts)
    plane = ControlPlane(box, control)
    plane.kubectl("create", "--filename", schema)
    eventually(lambda: control.start(plane.client, "get", "tfjobs").wait() == 0)
    plane.kubectl("apply", "--validate=strict", "--filename", manifests(box, "--kind=tfjob", *EVERYTHING))
    plane.kubectl("apply", "--validate=strict", "--filename", manifests(box, "--kind=tfjob", "--name=run"))
    replicas = plane.get("tfjob", "run")["spec"]["tfReplicaSpecs"]
    assert sorted((role, index) for role in replicas for index in range(replicas[role]["replicas"])) == tasks
    # As the operator would set it.
    cluster = {}
    for (role, _), host in zip(tasks, hosts):
        cluster.setdefault(role.lower(), []).append(f"{host}:2222")
    assert_pods_ran_the_job(box, [
        start_pod(box, plane, machine, replicas[role]["template"], {"TF_CONFIG": json.dumps(
            {"cluster": cluster, "task": {"type": role.lower(), "index": index}, "environment": "cloud"})})
        for machine, (role, index) in zip(machines, tasks)])


def test_dynamic_workers_with_no_ps_find_worker_0_by_its_name(box):
    hosts = [f"run-worker-{index}.default.svc" for index in range(2)]
    roles = [machine.start(HALYARD, "run", *JOB, f"--job_dir={box.folder}/out", f"--credential={box.folder}/shared.pem",
                           env={"TF_CONFIG": json.dumps({"sparseCluster": {"worker": {index: f"{hosts[index]}:2222"},
                                                                           "ps": None},
                                                         "task": {"type": "worker", "index": index}})})
             for index, machine in enumerate(connected(box, *hosts))]
    assert "worker 1 joined the chief at run-worker-0" in [role.finish() for role in roles][1]
    assert_matches_local_run(box, box.folder / "out")


@pytest.mark.parametrize("word, message", [
    ("--name=Upper", "lower-case"), ("--memory=8", "such as 8Gi"), ("--kind=pod", "job or tfjob"),
    ("--workers=0", "from 1 to"), ("--namespace=a\nkind: Pod", "a namespace's name")])
def test_bad_flags_are_refused(box, word, message):
    assert message in box.halyard(*LAUNCH, word, status=2)


def test_a_job_folder_that_would_end_with_its_pod_is_refused(box):
    assert "remote storage, or on a --volume" in box.halyard(*LAUNCH[:-1], "--job_dir=/mnt2/run", status=2)
