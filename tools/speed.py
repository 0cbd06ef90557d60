"""Measures the simulator's own speed and memory: speed.py PEERLANE [--mqsim BINARY].

Every load runs with its data verified and the default checkers on. Rates are per second of CPU
time, less that of a run of one request. Each is taken over several rounds that alternate between
the loads, so that a noisy machine treats them alike. The best round would favour the short loads.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


@dataclass(frozen=True)
class Load:
    name: str
    requests: int
    request_bytes: int
    run: Callable[[int], Cost]


def measure(command: list[str], output: Path) -> Cost:
    """Runs a command to its end, and exits if it fails."""
    with output.open("w") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{output.read_text()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def peerlane_loads(program: str, folder: Path) -> list[Load]:
    def load(name: str, requests: int, size: int, options: str) -> Load:
        command = [program, "bench", "--bs", str(size), *options.split(), "--ios"]
        return Load(name, requests, size, lambda ios: measure([*command, str(ios)], folder / "log"))

    return [
        load("Optane, 4 KiB, depth 256", 500_000, 4096, "--depth 256"),
        load("flash, 4 KiB, depth 256", 500_000, 4096, "--depth 256 --system 980pro"),
        load("the same, ten times as long", 5_000_000, 4096, "--depth 256 --system 980pro"),
        load("Optane, 1 MiB, depth 8", 8000, 1 << 20, "--depth 8"),
        load("ten drives, 262,144 threads", 4_000_000, 512, "--system bam --threads 262144"),
    ]


def set_all(tree: ElementTree.Element, values: dict[str, str]) -> None:
    for name, value in values.items():
        elements = list(tree.iter(name))
        if not elements:
            sys.exit(f"MQSim's sample files have no {name}")
        for element in elements:
            element.text = value


def mqsim_load(binary: Path, folder: Path) -> Load:
    """MQSim's own sample drive with its whole map in memory, under one flow of random reads."""
    try:
        drive = ElementTree.parse(binary.with_name("ssdconfig.xml"))
        workload = ElementTree.parse(binary.with_name("workload.xml"))
    except OSError as error:
        sys.exit(f"MQSim's sample files must lie beside its binary: {error}")
    set_all(drive.getroot(), {"Ideal_Mapping_Table": "true"})
    drive.write(folder / "drive.xml")
    scenarios = workload.getroot()
    del scenarios[1:], scenarios[0][1:]

    def run(requests: int) -> Cost:
        flow = {
            "Synthetic_Generator_Type": "QUEUE_DEPTH",
            "Average_No_of_Reqs_in_Queue": str(min(256, requests)),
            "Read_Percentage": "100",
            "Address_Distribution": "RANDOM_UNIFORM",
            "Average_Request_Size": "8",
            "Stop_Time": "0",
            "Total_Requests_To_Generate": str(requests),
        }
        set_all(scenarios, flow)
        workload.write(folder / "load.xml")
        files = ["-i", str(folder / "drive.xml"), "-w", str(folder / "load.xml")]
        cost = measure([str(binary.resolve()), *files], folder / "log")
        served = re.search(r"total requests serviced:\s*(\d+)", (folder / "log").read_text())
        if served is None or int(served[1]) < requests:
            sys.exit(f"MQSim did not serve {requests} requests")
        return cost

    return Load("MQSim, 4 KiB, depth 256", 500_000, 4096, run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--mqsim", type=Path, metavar="BINARY")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        loads = peerlane_loads(arguments.program, Path(folder))
        if arguments.mqsim:
            loads.append(mqsim_load(arguments.mqsim, Path(folder)))
        rounds = [
            [(load.run(1), load.run(load.requests)) for load in loads]
            for _ in range(max(1, arguments.rounds))
        ]
    print(f"{'load':<30}{'requests/s':>12}{'GB/s':>8}{'start-up s':>12}{'peak MiB':>10}")
    for load, costs in zip(loads, zip(*rounds, strict=True), strict=True):
        start = fmean(first.seconds for first, _ in costs)
        rate = load.requests / (fmean(whole.seconds for _, whole in costs) - start)
        memory = max(whole.mebibytes for _, whole in costs)
        payload = rate * load.request_bytes / 1e9
        print(f"{load.name:<30}{rate:>12,.0f}{payload:>8.2f}{start:>12.2f}{memory:>10.0f}")


if __name__ == "__main__":
    main()
