"""One synthetic capture, read as a file by real sensors, gives the same flows and verdicts."""

import os
import runpy
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

import driftsieve as ds

SCRIPT = Path(__file__).parents[3] / "examples" / "make_capture.py"
FIELDS = "stime dur proto saddr sport daddr dport spkts dpkts sbytes dbytes"
NFSTREAM = "import nfstream; nfstream.NFStreamer('traffic.pcap', n_meters=1).to_csv('nfstream')"
# -X makes Argus forget the machine's own settings, which may open a port or an interface.
COMMANDS = {
    "nfdump": "mkdir nf && nfpcapd -r traffic.pcap -w nf && nfdump -R nf -o csv > nfdump",
    "argus": f"argus -X -r traffic.pcap -w raw && ra -n -u -c , -r raw -s {FIELDS} > argus",
    "nfstream": f'"{sys.executable}" -c "{NFSTREAM}"',
}
IS_THERE = {
    "nfdump": shutil.which("nfpcapd") and shutil.which("nfdump"),
    "argus": shutil.which("argus") and shutil.which("ra"),
    "nfstream": find_spec("nfstream"),
}
ENDS = ["source", "source_port", "destination", "destination_port", "protocol"]


@pytest.fixture(scope="module")
def flows_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    runpy.run_path(str(SCRIPT))["write"](folder, 1500)

    @cache
    def read(sensor):
        if sensor in COMMANDS:
            if not IS_THERE[sensor]:
                pytest.skip(f"{sensor} is not installed")
            options = {"cwd": folder, "env": os.environ | {"TZ": "UTC"}, "timeout": 120}
            subprocess.run(COMMANDS[sensor], shell=True, check=True, **options)
        return ds.extract_flows(folder / sensor, bytes_at="ip").sort("source_port")

    return read


@pytest.mark.parametrize("sensor", COMMANDS)
def test_a_sensor_finds_the_flows_that_were_written(flows_of, sensor):
    found, truth = flows_of(sensor), flows_of("truth.csv")
    same = [*ENDS, "packets_sent", "packets_received", "failed"]
    assert found[same].equals(truth[same])
    assert (found["time"] - truth["time"]).abs().max().total_seconds() < 1
    assert (found["duration"] - truth["duration"]).abs().max() < 0.031  # the longest reply's delay
    for way in ("sent", "received"):
        padding = found[f"bytes_{way}"] - truth[f"bytes_{way}"]
        assert padding.is_between(0, 6 * truth[f"packets_{way}"]).all()


@pytest.mark.parametrize("sensor", COMMANDS)
def test_a_detector_of_one_sensor_judges_the_others_alike(flows_of, sensor):
    detector = ds.fit(flows_of(sensor).with_columns(flows_of("truth.csv")["label"]), jobs=1)
    own = detector.score(flows_of(sensor))["alert"]
    assert 0.2 < own.mean() < 0.4
    for other in filter(IS_THERE.get, COMMANDS):
        assert (detector.score(flows_of(other))["alert"] == own).mean() >= 0.99
