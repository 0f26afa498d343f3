"""A real Prometheus scrapes the chief, and gRPC's own health client checks the roles."""
import json
import signal
import subprocess
from urllib.parse import quote

from support import HALYARD, debian, eventually, free_port, listens, pypi
from watched import ENDLESS, TUNE, await_progress, fetch, printed_url, write_job

HEALTH_CLIENT = """
import sys, grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
method, port, service, *credential = sys.argv[1:]
address = f"127.0.0.1:{port}"
if credential:
    pem = open(credential[0], "rb").read()
    channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(pem, pem, pem),
                                  [("grpc.ssl_target_name_override", "halyard")])
else:
    channel = grpc.insecure_channel(address)
try:
    replies = getattr(health_pb2_grpc.HealthStub(channel), method)(health_pb2.HealthCheckRequest(service=service))
    for reply in replies if method == "Watch" else [replies]:
        print("status", reply.ServingStatus.Name(reply.status), flush=True)
except grpc.RpcError as error:
    print("status", error.code().name)
"""


def test_prometheus_scrapes_a_study(box):
    debian("prometheus")
    chief = box.start(HALYARD, "run", write_job(box, tune={**TUNE, "scheduler": {"none": {}}, "parallel_trials": 1}),
                      "--job_dir=out", "--metrics=0", ENDLESS)
    url = printed_url(chief, "metrics")
    await_progress(box, "out/trials/0")
    page = box.run("python3", "-c", f"import urllib.request as r; print(r.urlopen('{url}').read().decode(), end='')")
    assert subprocess.run(["promtool", "check", "metrics"], input=page, text=True).returncode == 0

    port = free_port()
    (box.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [
        {"job_name": "halyard", "scrape_interval": "1s", "static_configs": [{"targets": [url.split("/")[2]]}]}]}))
    box.start("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series",
              f"--web.listen-address=127.0.0.1:{port}")

    def query(text):
        reply = fetch(f"http://127.0.0.1:{port}/api/v1/query?query={quote(text)}")
        return [float(sample["value"][1]) for sample in reply["data"]["result"]] if reply else []

    eventually(lambda: query("rate(halyard_examples_total[1m]) > 0"))
    assert query("halyard_role_up") == [1, 1]
    assert query("halyard_examples_total / halyard_steps_total") == [50]
    assert query('halyard_run_metric{trial="0",name="val_accuracy"} <= 1')
    assert query('halyard_role_seconds_total{role="ps",phase="update"} > 0')
    assert query("halyard_study_trials") == [1]


def test_health_follows_the_cluster(box):
    python = pypi("grpcio-health-checking==1.86.0") / "python"
    own, plain = [{role: free_port() for role in ("chief", "ps", "worker")} for _ in range(2)]
    (box.folder / "cluster.json").write_text(json.dumps({"cluster": {r: [f"localhost:{p}"] for r, p in own.items()}}))
    box.halyard("credential", "new", "--credential=key.pem")

    def start(role, *words):
        process = box.start(HALYARD, role, "--cluster=cluster.json", "--credential=key.pem", f"--health={plain[role]}",
                            *words)
        eventually(lambda: listens(plain[role]) and listens(own[role]))
        return process

    def statuses(output):
        return [line.split()[1] for line in output.splitlines() if line.startswith("status ")]

    def check(port, service, *credential):
        return statuses(box.run(python, "-c", HEALTH_CLIENT, "Check", port, service, *credential))[0]

    start("worker", "--index=0")
    watcher = box.start(python, "-c", HEALTH_CLIENT, "Watch", plain["worker"], "ready")
    eventually(lambda: statuses(watcher.output()))
    assert [check(plain["worker"], name) for name in ("", "ready", "other")] == ["SERVING", "NOT_SERVING", "NOT_FOUND"]
    chief = start("chief", write_job(box), "--job_dir=out", ENDLESS)
    assert check(plain["chief"], "ready") == "NOT_SERVING"
    start("ps", "--index=0")
    await_progress(box, "out")
    for role in own:
        assert check(plain[role], "ready") == check(own[role], "ready", "key.pem") == "SERVING"
    assert check(own["ps"], "") == "UNAVAILABLE"
    chief.send_signal(signal.SIGKILL)
    eventually(lambda: statuses(watcher.output()) == ["NOT_SERVING", "SERVING", "NOT_SERVING"])
