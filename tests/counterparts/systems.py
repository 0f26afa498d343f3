"""Whole Debian systems in folders, made by debootstrap."""
import os
import shutil

import pytest

from support import CACHE, debian


def bootstrap(box, release):
    """A minimal system, which is kept for the next run."""
    if os.geteuid() != 0:
        pytest.skip("debootstrap needs root")
    debian("debootstrap")
    root = CACHE / f"debian-{release}"
    if not (root / ".complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        making = box.start("/usr/sbin/debootstrap", "--variant=minbase", release, root, env=os.environ)
        if making.wait() != 0:
            pytest.skip(f"cannot make a system of {release}: {making.output()[-300:]}")
        (root / ".complete").touch()
    for name in ("hosts", "resolv.conf"):
        shutil.copy(f"/etc/{name}", root / "etc")
    return root


def run_in(box, root, script, mounts=None, seconds=3600):
    """Runs a shell script there. `mounts` gives folders of this system by their paths in that one."""
    mounts = {"/dev": "/dev", "/sys": "/sys", **(mounts or {})}
    pairs = [word for inside, outside in mounts.items() for word in (outside, f"{root}{inside}")]
    # Bazel's sandbox needs a root that is a mount point, which chroot would not give it.
    enter = """root=$0 script=$1; shift
        mount --bind "$root" "$root"; mount -t proc none "$root/proc"
        while [ $# != 0 ]; do mkdir -p "$2"; mount --rbind "$1" "$2"; shift 2; done
        cd "$root"; pivot_root . mnt; cd /; umount --lazy /mnt; sh -ec "$script" """
    environment = {"HOME": "/root", "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}
    return box.start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", enter, root, script, *pairs,
                     env=environment).finish(seconds=seconds)
