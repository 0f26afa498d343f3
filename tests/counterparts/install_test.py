"""The ways to install, each from a fresh clone of the last commit that is gone by the time Halyard runs."""
import os
import re
import shutil

import pytest

from machines import read_json
from support import CACHE, ROOT, Sandbox, debian, pypi
from systems import bootstrap, run_in

HOUR = 3600


def clone(box):
    box.run("git", "clone", "--quiet", f"file://{ROOT}", "checkout", env=os.environ)
    return box.folder / "checkout"


def gcc_for_other_systems(box):
    """Debian has no GCC 16 and these systems no conda, so they are lent the copy that ./bazelw would install."""
    box.start("bash", "-c", ". tools/build/setup.sh; install_from_conda_forge gxx 16", cwd=ROOT,
              env=os.environ).finish(seconds=HOUR)
    return CACHE / "gxx-16"


def assert_ran_the_main_job(folder):
    result = read_json(next(folder.glob("runs/*/result.json")))
    assert result["status"] == "done" and result["metrics"]["val_accuracy"] > 0.9


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with halyard.deb, and with an installation in "my prefix"."""
    box = Sandbox(tmp_path_factory.mktemp("install"))
    checkout = clone(box)

    def bazel(*words):
        box.start("./bazelw", *words, cwd=checkout, env=os.environ).finish(seconds=HOUR)

    try:
        # The second time, over the first.
        for _ in range(2):
            bazel("run", "//tools:install", "--", "--prefix=../my prefix")
        bazel("build", "//tools/package:deb")
        shutil.copy(checkout / "bazel-bin/tools/package/halyard.deb", box.folder)
    finally:
        bazel("clean", "--expunge")
        box.close()
    shutil.rmtree(checkout)
    return box.folder


def test_a_prefix_runs_the_main_job(box, built):
    prefix = built / "my prefix"
    box.run(prefix / "bin/halyard", "run", f"--cluster={prefix}/share/halyard/cluster.json")
    assert_ran_the_main_job(box.folder)


def test_the_package_brings_all_that_the_main_job_needs_to_a_bare_system(box, built):
    root = box.folder / "root"
    release = box.run("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME").strip()
    box.run("cp", "--archive", bootstrap(box, release), root)
    shutil.copy(built / "halyard.deb", root)
    run_in(box, root, """apt-get update; apt-get install --yes --no-install-recommends /halyard.deb
        cd /srv; halyard run --job=/usr/share/halyard/examples/table.json --job_dir=table
        apt-get install --yes --no-install-recommends dataset-fashion-mnist
        halyard run --cluster=/usr/share/halyard/cluster.json
        dpkg --verify halyard; dpkg --purge halyard""")
    assert_ran_the_main_job(root / "srv")
    assert not [path for path in (root / "usr").rglob("halyard*")]
    shutil.rmtree(root)


def test_the_dockerfile_builds_an_image_that_trains(box):
    debian("buildah")

    def buildah(*words):
        return box.start("buildah", f"--root={box.folder}/images", f"--runroot={box.folder}/run",
                         "--storage-driver=vfs", *words, env={"BUILDAH_ISOLATION": "chroot"}).finish(seconds=HOUR)

    # In place of Docker Hub's images, so that the test needs no registry.
    gcc_for_other_systems(box)
    buildah("from", "--name=base", "scratch")
    buildah("add", "base", bootstrap(box, "bookworm"), "/")
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", "base")
    buildah("commit", "--rm", "base", "localhost/base")
    buildah("build", "--build-arg=BUILDER=localhost/base", "--build-arg=BASE=localhost/base", "--pull-never",
            f"--volume={CACHE}:/root/.cache/halyard", "--tag=localhost/halyard", clone(box))
    buildah("from", "--name=container", "localhost/halyard")
    buildah("run", f"--volume={box.folder}:/work", "container", "halyard", "run", "--job_dir=out",
            "--job=/usr/share/halyard/examples/fashion_mlp.json", "training.epochs=1")
    assert read_json(box.folder / "out/result.json")["metrics"]["val_accuracy"] > 0.8
    shutil.rmtree(box.folder / "images")


def build_in(box, root, path, python, script):
    """Runs a script in a fresh clone at `path` of another system. Bazel keeps what it found of the compiler by the
    checkout's path, so each system needs its own."""
    # Only the tools are shared, since Bazel's cache does not know the system's headers.
    tools = {f"/root/.cache/halyard/{tool.name}": tool
             for tool in (gcc_for_other_systems(box), *CACHE.glob("bazel-[0-9]*"))}
    # This system's pip knows the way to PyPI, with any proxy and its certificate.
    box.run(pypi("pip") / "pip", "download", "--dest=wheels", f"--python-version={python}", "--only-binary=:all:",
            f"--requirement={ROOT}/tools/build/python_tools.txt", env=os.environ)
    return run_in(box, root, f"export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels; cd {path}\n{script}",
                  {path: clone(box), "/wheels": box.folder / "wheels", **tools}, seconds=3 * HOUR)


def commands_of(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE))


def test_the_readme_and_the_manuals_commands_work_on_a_bare_system(box):
    root = box.folder / "root"
    box.run("cp", "--archive", bootstrap(box, "bookworm"), root)
    build_in(box, root, "/bare", "3.11", f"""set -x; PATH=$HOME/.local/bin:$PATH
        trap './bazelw clean --expunge' EXIT
        {commands_of("README.md")}
        study=$(echo runs/fashion*)
        {commands_of("docs/tuning.md").replace("DIR", "$study")}
        {commands_of("docs/jobs.md")}
        {commands_of("docs/predicting.md")}""")
    checkout = box.folder / "checkout"
    study = read_json(next(checkout.glob("runs/*/best")).parent / "result.json")
    assert study["metrics"]["val_accuracy"] > 0.9
    assert all((checkout / name).stat().st_size for name in ("predictions.csv", "model.onnx", "trials.csv"))
    shutil.rmtree(root)


def test_debian_13_with_onednn_3_passes_the_tests(box):
    output = build_in(box, bootstrap(box, "trixie"), "/trixie", "3.13",
                      """./bazelw test --disk_cache=/var/cache/halyard --keep_going //...
                      dpkg-query --show libdnnl-dev""")
    assert output.split()[-1].startswith("3.")
