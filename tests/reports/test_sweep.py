import csv
import json
import signal
import subprocess
import time
from pathlib import Path


def rows_in(folder):
    with Path(folder, "sweep.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_gives_each_points_own_result(peerlane):
    ending = peerlane(
        "sweep --vary depth=1:5:2 --vary ssd.lanes=1,=3 --out s -- bench --ios 300", code=1
    )
    assert "3 of 6 runs passed" in ending.stdout
    rows = rows_in("s")
    alone = json.loads(peerlane("bench --ios 300 --depth 3 --set ssd.lanes=1 --json -").stdout)
    assert (rows[2]["depth"], float(rows[2]["iops"])) == ("3", alone["iops"])
    assert rows[3]["ssd.lanes"] == "'=3"
    assert "ssd.lanes is '=3'" in rows[3]["error"]


def test_an_interrupted_sweep_resumes(peerlane, program):
    line = "sweep --jobs 1 --out s --vary ios=10,{} -- bench"
    with subprocess.Popen([program, *line.format("1e11").split()]) as sweep:
        while len(list(Path().glob("s/runs/*.log"))) < 2 or not list(Path().glob("s/runs/*.part")):
            assert sweep.poll() is None
            time.sleep(0.02)
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 130
    assert not list(Path().glob("s/**/*.part")) and not Path("s/sweep.csv").exists()
    assert "2 of 2 runs passed, and 1 were reused" in peerlane(line.format(20)).stdout


def test_a_changed_machine_file_is_run_again(peerlane):
    line = "sweep --vary seed=1 --out s -- bench --ios 1000 --system rig.toml"
    Path("rig.toml").write_text("[ssd]\nlanes = 4\n")
    peerlane(line)
    before = float(rows_in("s")[0]["iops"])
    Path("rig.toml").write_text("[ssd]\nlanes = 1\n")
    peerlane(line)
    assert float(rows_in("s")[0]["iops"]) < before / 3


def test_an_absurd_grid_is_refused_at_once(peerlane):
    assert (
        "over 100,000"
        in peerlane("sweep --vary seed=1:99999999999 --out s -- bench", code=2).stderr
    )
    assert "expected KEY=" in peerlane("sweep --vary depth --out s -- bench", code=2).stderr
