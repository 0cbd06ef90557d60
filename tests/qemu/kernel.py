"""Prepares the guest's kernel in the build folder.

It downloads Debian's Linux 6.12, its headers and busybox with apt-get, and unpacks them. Nothing is
installed, so what this machine boots stays as it is.
"""

import lzma
import re
import shutil
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
# The cloud flavour is a third of the size, and has NVMe, ext4 and udmabuf built in.
METAPACKAGE = "linux-image-6.12-cloud-amd64"
MODULES = ("irqbypass", "vfio", "vfio_iommu_type1", "vfio-pci-core", "vfio-pci", "md-mod")


class UnavailableError(Exception):
    """This system cannot supply something that the guest needs."""


def run(*command: str | Path, cwd: Path | None = None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def download(folder: Path, *options: str) -> str:
    """Fetches the packages. Returns their release, such as 6.12.48+deb12-cloud-amd64."""
    listing = subprocess.run(
        ["apt-cache", *options, "depends", METAPACKAGE], capture_output=True, text=True, check=False
    )
    found = re.search(r"linux-image-((6\.12\.\S+)-cloud-amd64)", listing.stdout)
    if found is None:
        raise UnavailableError(f"needs {METAPACKAGE}, which apt finds only on Debian 12 for x86-64")
    release, version = found.groups()
    packages = [f"linux-image-{release}", f"linux-headers-{release}", "busybox-static"]
    packages += [f"linux-headers-{version}-common", f"linux-kbuild-{version}"]
    run("apt-get", *options, "download", *packages, cwd=folder)
    return release


def unpack(folder: Path) -> None:
    if shutil.which("apt-get") is None:
        raise UnavailableError("needs apt, to download Debian's kernel")
    staging = folder.with_name(folder.name + ".part")
    shutil.rmtree(staging, ignore_errors=True)
    (staging / "lists/partial").mkdir(parents=True)
    try:
        release = download(staging)
    except (UnavailableError, RuntimeError):
        # The system's package lists may be absent or stale. Lists of our own need no root.
        options = (f"-oDir::State::Lists={staging / 'lists'}", f"-oDir::Cache={staging / 'lists'}")
        subprocess.run(["apt-get", *options, "update"], capture_output=True, check=False)
        release = download(staging, *options)
    version = release.removesuffix("-cloud-amd64")
    for package in list(staging.glob("*.deb")):
        run("dpkg-deb", "-x", package, staging)
        package.unlink()

    headers = (staging / f"usr/src/linux-headers-{release}").rename(staging / "usr/src/headers")
    # Debian's Makefile names the installed place of the common headers.
    (headers / "Makefile").write_text(
        f"include $(dir $(lastword $(MAKEFILE_LIST)))../linux-headers-{version}-common/Makefile\n"
    )
    # Without it the build skips the module's BTF, which would need pahole.
    (headers / "vmlinux").unlink(missing_ok=True)
    (staging / f"boot/vmlinuz-{release}").rename(staging / "vmlinuz")
    for name in MODULES:
        packed = next((staging / "lib/modules").rglob(f"{name}.ko.xz"))
        (staging / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
    for unused in ("lib", "lists"):
        shutil.rmtree(staging / unused)
    staging.rename(folder)


def build_module(folder: Path) -> None:
    """Builds peerlane.ko from a copy of its sources, with warnings as errors."""
    copy = folder / "module"
    shutil.copytree(SOURCE / "drivers/hw/module", copy, dirs_exist_ok=True)
    run("make", f"KDIR={folder / 'usr/src/headers'}", "KCFLAGS=-Werror", cwd=copy)
    shutil.copy(copy / "peerlane.ko", folder)


def prepare(folder: Path) -> None:
    """Leaves vmlinuz, bin/busybox and the modules in the folder."""
    if not folder.exists():
        unpack(folder)
    build_module(folder)
