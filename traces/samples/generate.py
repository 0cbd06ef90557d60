"""Writes the sample traces beside this file, or into a given folder: generate.py [FOLDER]."""

import math
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

KIB = 1024
PAGE = 8 * KIB
MILLISECOND = 1_000_000
DURATION = 12 * MILLISECOND


class Request(NamedTuple):
    time: int  # Nanoseconds.
    operation: str
    volume: str
    offset: int = 0
    length: int = 0


def below(rng: random.Random, count: int, skew: int = 1) -> int:
    """Low numbers are likelier as `skew` grows. Only random() is alike in all Python versions."""
    return int(count * rng.random() ** skew)


def arrivals(rng: random.Random, per_second: float, start: int, end: int) -> Iterator[int]:
    time = float(start)
    while (time := time - 1e9 / per_second * math.log(1 - rng.random())) < end:
        yield int(time)


def queries(rng: random.Random) -> Iterator[Request]:
    """Index lookups and page reads, steady and in three bursts."""
    times = list(arrivals(rng, 480_000, 0, DURATION))
    for start in (2 * MILLISECOND, 5 * MILLISECOND, 10 * MILLISECOND):
        times += arrivals(rng, 900_000, start, start + MILLISECOND // 2)
    for time in times:
        if rng.random() < 0.7:
            yield Request(time, "read", "index", below(rng, 1 << 16, 3) * 4 * KIB, 4 * KIB)
        else:
            yield Request(time, "read", "table", below(rng, 1 << 19, 3) * PAGE, PAGE)


def commits(rng: random.Random) -> Iterator[Request]:
    """Log records of any length, one after another, with a flush for each group."""
    end = 0
    for count, time in enumerate(arrivals(rng, 40_000, 0, DURATION), 1):
        length = 100 + below(rng, 3000, 2)
        yield Request(time, "write", "log", end, length)
        end += length
        if count % 16 == 0:
            yield Request(time + 1, "flush", "log")
    yield Request(DURATION, "deallocate", "log", 0, end // 2 // PAGE * PAGE)


def background(rng: random.Random) -> Iterator[Request]:
    """A scan of part of the table, and later a checkpoint of its hot pages."""
    for count, time in enumerate(arrivals(rng, 12_000, 3 * MILLISECOND, 5 * MILLISECOND)):
        yield Request(time, "read", "table", (1 << 30) + count * 128 * KIB, 128 * KIB)
    for time in arrivals(rng, 150_000, 7 * MILLISECOND, 9 * MILLISECOND):
        yield Request(time, "write", "table", below(rng, 1 << 19, 6) * PAGE, PAGE)
    yield Request(9 * MILLISECOND, "flush", "table")


def samples() -> dict[str, list[str]]:
    """The lines of each file. The small ones hold the same 40 requests."""
    rng = random.Random(1)
    database = sorted([*queries(rng), *commits(rng), *background(rng)])
    pages = [r for r in database if r.time > 7 * MILLISECOND and r.volume != "log"][:40]
    small = [(r.time // 1000, r, int(r.volume == "table"), r.operation == "read") for r in pages]
    return {
        "database.csv": [
            "# peerlane-trace 1",
            "time_ns,operation,volume,offset,length",
            *(",".join(map(str, request)) for request in database),
        ],
        "small.mqsim": [
            f"{us * 1000} {disk} {r.offset // 512} {r.length // 512} {int(read)}"
            for us, r, disk, read in small
        ],
        "small.msr": [
            f"{133 * 10**15 + us * 10},db,{disk},{r.operation.title()},{r.offset},{r.length},100"
            for us, r, disk, _ in small
        ],
        "small.spc": [
            f"{disk},{r.offset // 512},{r.length},{r.operation[0]},{us / 1e6:.6f}"
            for us, r, disk, _ in small
        ],
    }


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for name, lines in samples().items():
        (folder / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
