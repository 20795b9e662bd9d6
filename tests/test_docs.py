"""The code in the README and the docs runs."""

import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from jaxridge.cli.study_file import read_study

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_and_the_readme_shows_their_output(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec("\n".join(blocks(page, "python")), {})
    plt.close("all")
    if page.name == "README.md":
        assert capsys.readouterr().out == "".join(blocks(page, "text"))


def test_the_documented_study_is_valid(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text("\n".join(blocks(ROOT / "docs" / "studies.md", "toml")))
    assert len(read_study(path).cases) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_name_in_the_docs_needs_only_import_jaxridge():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = sorted(set(re.findall(r"`(jaxridge(?:\.\w+)+)", text)))
    assert "jaxridge.tables.read_dataset" in names
    probe = ["import jaxridge", *names, "from jaxridge import *", "from jaxridge.plot import *"]
    subprocess.run([sys.executable, "-c", "\n".join(probe)], check=True)
