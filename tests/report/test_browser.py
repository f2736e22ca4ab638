import os
import shutil
import subprocess

import pytest

import driftsieve as ds

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *(["--no-sandbox"] if os.name == "posix" and os.geteuid() == 0 else []),
]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")


@pytest.fixture
def browse(tmp_path_factory, parse):
    """The page as Chromium built it, and the lines of its console."""

    def load(path):
        profile = f"--user-data-dir={tmp_path_factory.mktemp('profile')}"
        command = [CHROMIUM, *FLAGS, profile, "--enable-logging=stderr", "--dump-dom"]
        ran = subprocess.run(
            [*command, path.as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=90
        )
        return parse(ran.stdout), [line for line in ran.stderr.splitlines() if ":CONSOLE" in line]

    return load


def test_hostile_names_are_shown_and_the_policy_blocks_nothing_of_ours(
    browse, parse, hostile_results, hostile_text, tmp_path
):
    path = tmp_path / "report.html"
    ds.write_report(hostile_results["fit"], path)
    page, console = browse(path)
    assert not console
    assert all(text in page.text for text in hostile_text[:4])
    assert page.rows == parse(path.read_text("utf-8")).rows
    assert not {"script", "img", "iframe"} & {tag for tag, _ in page.elements}


def test_the_policy_would_stop_a_script_that_got_in(browse, detector, tmp_path):
    path = tmp_path / "report.html"
    ds.write_report(detector, path)
    script = "<script>document.write(111 * 111111)</script>"
    path.write_text(path.read_text("utf-8").replace("<main>", f"<main>{script}"), "utf-8")
    page, console = browse(path)
    assert "12333321" not in page.text
    assert any("Content Security Policy" in line for line in console)
