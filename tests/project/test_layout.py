"""Rules of the layout that import-linter cannot check."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ("bench", "cli", "common", "engine", "gateway", "local", "voices")
MOST_FILES = 20


def files(*folders):
    found = (file.relative_to(ROOT) for folder in folders for file in (ROOT / folder).rglob("*.*"))
    return [file for file in found if not any(part.startswith((".", "__pycache__")) for part in file.parts)]


def test_every_folder_can_be_taken_in_at_a_glance():
    folders = [file.parent for file in files(*SOURCE, "tests", "docs", "deploy")]
    assert Path("tests/support") in folders
    assert not {folder for folder in folders if folders.count(folder) > MOST_FILES}


def test_only_the_registry_and_one_route_name_a_family_outside_its_folder():
    naming = {
        str(file)
        for file in files(*SOURCE)
        if file.parts[0] != "cli"
        and "piper" not in file.parts
        and b"piper" in (ROOT / file).read_bytes().lower()
    }
    assert naming == {"engine/models/registry.py", "gateway/api/load_request.py"}
