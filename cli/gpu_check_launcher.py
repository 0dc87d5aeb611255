"""Runs the check from a checkout that is not installed. The Makefile starts this file as a script."""

import os
import sys
import tempfile
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036  # It is whichever interpreter the user named.
    sys.exit("voxtick needs Python 3.11 or later: make gpu-check PYTHON=python3.11")

import tomllib

CHECKOUT = Path(__file__).resolve().parents[1]


def link_checkout(site: Path) -> None:
    """What `pip install -e` would leave, without pip, a build backend or the right to install."""
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    (site / "voxtick").symlink_to(CHECKOUT)
    (metadata := site / f"voxtick-{version}.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: voxtick\nVersion: {version}\n")
    sys.path.insert(0, str(site))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="voxtick-site-") as folder:
        link_checkout(Path(folder))
        try:
            from voxtick.cli.gpu_check import main  # pyright: ignore[reportMissingImports]
        except ModuleNotFoundError as error:
            advice = "install the dependencies in pyproject.toml, or leave out PYTHON to use .venv"
            sys.exit(f"gpu-check: {sys.executable} cannot import {error.name}: {advice}")
        main()
