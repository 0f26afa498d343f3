"""Data and job folders on a real S3 server, MinIO. No machine here has a route to any other."""
import json
import shutil
import signal

import pytest

from machines import JOB, assert_matches_local_run, connected, logged_step, read_json
from support import HALYARD, ROOT, conda_forge, debian, eventually

ENDLESS = ["training.epochs=1000000", "evaluation.every_steps=2000"]
FOLDER = "s3://bucket/run 1"
RUN = [HALYARD, "run", *JOB, f"--job_dir={FOLDER}"]


class Site:
    def __init__(self, box):
        debian("rclone")
        self.minio = conda_forge("minio-server", "2025.01.20.14.49.07") / "minio"
        self.box = box
        self.store, self.first, self.second = connected(box, "store", "first", "second")
        box.environment.update(AWS_ENDPOINT_URL="http://store:9000", AWS_ACCESS_KEY_ID="tester",
                               AWS_SECRET_ACCESS_KEY="test-secret", AWS_EC2_METADATA_DISABLED="true")
        self.serve()
        self.rclone("mkdir", ":s3:bucket")

    def serve(self):
        self.server = self.store.start(self.minio, "server", "--address=:9000", "data", env={
            "MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "test-secret", "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off", "MINIO_CI_CD": "on"})
        eventually(lambda: "API:" in self.server.output())

    def rclone(self, *words):
        return self.store.run("rclone", "--quiet", "--s3-provider=Minio", "--s3-env-auth",
                              "--s3-endpoint=http://store:9000", *words)

    def files(self):
        return self.rclone("lsf", "--recursive", "--files-only", ":s3:bucket/run 1").splitlines()

    def steps(self):
        return sorted(int(name.split("/")[1][5:]) for name in self.files()
                      if name.startswith("checkpoints/") and name.endswith("manifest.json"))

    def download(self):
        """The folder as anyone without Halyard would fetch it."""
        self.rclone("sync", ":s3:bucket/run 1", self.box.folder / "download")
        return self.box.folder / "download"

    def interrupt(self, machine, chief):
        machine.signal(signal.SIGTERM, chief)
        return chief.finish(status=1)


def working_copy(machine):
    return eventually(lambda: next(machine.home.glob(".cache/halyard/remote/jobs/*/files"), None))


@pytest.fixture
def site(box):
    return Site(box)


def test_data_results_and_commands(box, site):
    header, *rows = (ROOT / "examples/customers.csv").read_text().splitlines(keepends=True)
    for name, part in (("part-0.csv", rows[:250]), ("part-1.csv", rows[250:])):
        (box.folder / name).write_text("".join([header, *part]))
        site.rclone("copy", box.folder / name, ":s3:bucket/data")
    site.first.run(*RUN, "data.train.csv.files=s3://bucket/data/part-*.csv")
    assert_matches_local_run(box, site.download())
    assert not [name for name in site.files() if name.startswith(".halyard/uploads")]

    def halyard(*words):
        return site.second.run(HALYARD, *words)

    assert "is whole" in halyard("ckpt", "verify", FOLDER)
    assert "is valid" in halyard("check", f"--job={FOLDER}/job.json")
    scores = json.loads(halyard("evaluate", FOLDER, "--json").splitlines()[-1])["metrics"]
    assert scores["loss"] == pytest.approx(read_json(site.download() / "result.json")["metrics"]["val_loss"])
    assert "done after" in halyard("status", FOLDER)
    halyard("report", FOLDER, "--out=report.html")
    halyard("predict", FOLDER, "s3://bucket/data/part-0.csv", "--out=predictions.csv")
    assert len((site.second.home / "predictions.csv").read_text().splitlines()) == 251
    site.second.run(HALYARD, "run", *JOB, "--job_dir=warm", f"training.warm_start.path={FOLDER}")


def test_an_outage_in_mid_upload_stops_nothing_and_publishes_nothing_torn(box, site):
    large = ["model.layers.dense.dense.units=4000", "checkpoint.every_seconds=1", "checkpoint.keep=1"]
    chief = site.first.start(*RUN, *ENDLESS, *large, env={"RCLONE_BWLIMIT": "1M"})
    eventually(site.steps)

    def is_sending_a_checkpoint():
        staged = list(working_copy(site.first).parent.glob("outbox/turns/*/checkpoints"))
        return staged and any("rclone sync" in line for line in site.first.processes())

    eventually(is_sending_a_checkpoint)
    site.server.end()
    eventually(lambda: "cannot upload; training goes on" in chief.output())
    step = logged_step(working_copy(site.first))
    eventually(lambda: logged_step(working_copy(site.first)) > step)
    site.first.signal(signal.SIGSTOP, chief)
    site.serve()
    assert "is whole" in site.second.run(HALYARD, "ckpt", "verify", FOLDER)
    before = site.steps()
    site.first.signal(signal.SIGCONT, chief)
    eventually(lambda: "is up to date again" in chief.output())
    assert site.steps()[-1] > before[-1]
    site.interrupt(site.first, chief)
    assert_matches_local_run(box, site.download(), *large[:1])


def test_results_outlast_an_outage_at_the_end(box, site):
    chief = site.first.start(*RUN, *ENDLESS, "--wait_seconds=3")
    eventually(site.steps)
    site.server.end()
    assert "the same command on this machine uploads them" in site.interrupt(site.first, chief)
    step = read_json(working_copy(site.first) / "result.json")["steps"]
    site.serve()
    assert site.steps()[-1] < step
    chief = site.first.start(*RUN, *ENDLESS)
    eventually(lambda: f"continuing from step {step:,}" in chief.output())
    eventually(lambda: site.steps()[-1] >= step)


def test_a_chief_that_lost_its_disk_resumes_from_the_bucket(box, site):
    chief = site.first.start(*RUN, *ENDLESS)
    eventually(site.steps)
    site.first.signal(signal.SIGKILL, chief)
    chief.wait()
    eventually(lambda: not any("rclone" in line for line in site.first.processes()))
    shutil.rmtree(site.first.home / ".cache")
    saved = site.steps()[-1]
    chief = site.first.start(*RUN, *ENDLESS)
    eventually(lambda: f"continuing from step {saved:,}" in chief.output())
    eventually(lambda: logged_step(working_copy(site.first)) > saved)
    site.interrupt(site.first, chief)
    assert_matches_local_run(box, site.download())


def test_a_stale_chief_that_has_checked_its_claim_still_overwrites_nothing(box, site):
    # Holds the first chief up at the worst moment: after its check, as it puts its uploads in place.
    (box.folder / "bin").mkdir()
    (box.folder / "bin/rclone").write_text(f"""#!/bin/sh
        if [ "$2" = --ignore-times ] && [ -e pause ]; then
          touch paused; while [ -e pause ]; do sleep 0.05; done
        fi
        exec {shutil.which("rclone")} "$@" """)
    (box.folder / "bin/rclone").chmod(0o755)
    stale = site.first.start(*RUN, *ENDLESS, env={"PATH": f"{box.folder}/bin:{box.environment['PATH']}"})
    eventually(site.steps)
    (site.first.home / "pause").touch()
    eventually((site.first.home / "paused").exists)
    saved = site.steps()[-1]
    newer = site.second.start(*RUN, *ENDLESS)
    eventually(lambda: logged_step(working_copy(site.second)) > saved and "continuing" in newer.output())
    site.interrupt(site.second, newer)
    before = site.rclone("md5sum", ":s3:bucket/run 1")
    (site.first.home / "pause").unlink()
    assert "a newer chief has taken over" in stale.finish(status=1)
    assert sorted(site.rclone("md5sum", ":s3:bucket/run 1").splitlines()) == sorted(before.splitlines())
    assert_matches_local_run(box, site.download())


def test_a_study_resumes_on_another_machine_with_the_same_trials(box, site):
    tune = {"max_trials": 9, "search": {"random": {}}, "scheduler": {"successive_halving": {}},
            "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-4, "max": 0.1}}}}
    tune["scheduler"]["successive_halving"]["min_epochs"] = 600
    study = [*JOB, "training.epochs=1800", f"tune={json.dumps(tune)}", "evaluation.every_steps=3000"]
    chief = site.first.start(HALYARD, "run", *study, f"--job_dir={FOLDER}")
    eventually(lambda: any(name.endswith("manifest.json") for name in site.files()) and "study.jsonl" in site.files())
    site.first.holder.end()
    chief.wait()
    assert "result.json" not in site.files()
    site.second.run(HALYARD, "run", *study, f"--job_dir={FOLDER}")
    box.halyard("run", *study, "--job_dir=local")
    assert read_json(site.download() / "result.json")["trials"] == read_json(box.folder / "local/result.json")["trials"]
    site.second.run(HALYARD, "ckpt", "diff", FOLDER, box.folder / "local")
    assert "learning_rate" in site.second.run(HALYARD, "study", "show", FOLDER)


def test_refusals_and_outages_are_told_apart(site):
    assert "SignatureDoesNotMatch" in site.first.run(*RUN, env={"AWS_SECRET_ACCESS_KEY": "wrong"}, status=2)
    assert "s3://absent/run" in site.first.run(*RUN[:-1], "--job_dir=s3://absent/run", status=2)
    missing = [*JOB, "data.train.csv.files=s3://bucket/absent.csv"]
    assert "s3://bucket/absent.csv does not exist" in site.first.run(HALYARD, "run", *missing, status=2)
    site.server.end()
    assert "connection refused" in site.first.run(*RUN, status=1)
