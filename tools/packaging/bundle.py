#!/usr/bin/env python3
"""Makes an installed tree need only glibc and the host's RDMA libraries, and checks how new those must be.

Every other library that it loads is copied to lib/rocesniff/bundled. The RDMA libraries must be the host's, since they
have to match its drivers.

Usage: bundle.py PREFIX CONDA_ENVIRONMENT
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

FROM_THE_HOST = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|ibverbs|mlx5))\.so\.\d+")
# Rocky 9 has glibc 2.34, and Ubuntu 22.04 has rdma-core 39.
NEWEST_VERSIONS = {"GLIBC": (2, 34), "IBVERBS": (1, 14), "MLX5": (1, 22)}
# Debian's builds of these need a newer glibc, or bring D-Bus with them. The last four are what libarchive loads.
FROM_CONDA = {
    "libstdc++": "libstdcxx", "libgcc_s": "libgcc", "libpcap": "libpcap", "libsystemd": "libsystemd0",
    "libarchive": "libarchive", "libxml2": "libxml2-16", "libiconv": "libiconv", "libicuuc": "icu", "libicudata": "icu",
}  # fmt: skip
BUNDLE = Path("lib/rocesniff/bundled")
# The loader ignores $ORIGIN for a program that was given capabilities with setcap.
USUAL_PREFIXES = [Path("/usr/local"), Path("/usr")]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(path: Path) -> list[str]:
    return run("patchelf", "--print-needed", path).split()


class Bundler:
    def __init__(self, prefix: Path, conda: Path) -> None:
        self.folder = prefix / BUNDLE
        self.notices = prefix / "share/doc/rocesniff/bundled"
        self.conda = conda
        self.system = dict(reversed(re.findall(r"(\S+) \(libc6,[^)]*\) => (\S+)", run("/sbin/ldconfig", "-p"))))
        self.folder.mkdir(parents=True)
        self.notices.mkdir(parents=True)

    def adopt(self, path: Path) -> None:
        """Bundles what this file loads, and has it look there."""
        foreign = [name for name in needed_by(path) if not FROM_THE_HOST.fullmatch(name)]
        for name in foreign:
            if (bundled := self.add(name)) != name:
                run("patchelf", "--replace-needed", name, bundled, path)
        beside = "$ORIGIN/" + os.path.relpath(self.folder, path.parent)
        places = [beside, *(str(prefix / BUNDLE) for prefix in USUAL_PREFIXES)]
        run("patchelf", *(["--set-rpath", ":".join(places)] if foreign else ["--remove-rpath"]), path)

    def add(self, name: str) -> str:
        """Returns the name that it has in the bundle."""
        stem = name.partition(".so")[0]
        source = min((self.conda / "lib").glob(f"{stem}.so.*")) if stem in FROM_CONDA else Path(self.system[name])
        copy = self.folder / run("patchelf", "--print-soname", source).strip()
        if not copy.exists():
            shutil.copyfile(source, copy)
            copy.chmod(0o755)
            run("strip", "--strip-unneeded", copy)
            (self.notices / f"{stem}.txt").write_text(self.notice_for(stem, source))
            self.adopt(copy)
        return copy.name

    def notice_for(self, stem: str, source: Path) -> str:
        if stem not in FROM_CONDA:
            package = run("dpkg-query", "--search", f"*/{source.resolve().name}").partition(":")[0]
            version = run("dpkg-query", "--show", "--showformat=${Version}", package)
            return f"From Debian's {package} {version}.\n\n" + Path(f"/usr/share/doc/{package}/copyright").read_text()
        record = json.loads(min(self.conda.glob(f"conda-meta/{FROM_CONDA[stem]}-[0-9]*.json")).read_text())
        texts = sorted(Path(record["extracted_package_dir"]).glob("info/licenses/**/*"))
        heading = f"From conda-forge's {record['name']} {record['version']}, under {record['license']}.\n\n"
        return heading + "\n".join(text.read_text() for text in texts if text.is_file())


def too_new(path: Path) -> list[str]:
    references = run("objdump", "--private-headers", path).partition("Version References:")[2]
    return [
        f"{path.name} needs {family}_{version}"
        for family, version in re.findall(rf"\b({'|'.join(NEWEST_VERSIONS)})_(\S+)", references)
        if not version[0].isdigit() or tuple(map(int, version.split("."))) > NEWEST_VERSIONS[family]
    ]


def main(prefix: Path, conda: Path) -> None:
    ours = [path for path in prefix.rglob("*") if is_elf(path)]
    bundler = Bundler(prefix, conda)
    for path in ours:
        bundler.adopt(path)
    files = ours + list(bundler.folder.iterdir())
    if problems := [problem for path in files for problem in too_new(path)]:
        sys.exit("\n".join(["These would not run on Rocky 9 or Ubuntu 22.04. Build on Debian 12.", *problems]))
    outside = sorted({name for path in files for name in needed_by(path) if FROM_THE_HOST.fullmatch(name)})
    print(f"{len(files)} files need glibc 2.34 at most, and from the host only: {' '.join(outside)}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
