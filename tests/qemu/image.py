"""Judges disk images from outside the guest. It shares no code with the program."""

import csv
import io
import struct
from collections import defaultdict

SECTOR = 512
GOLDEN = 0x9E3779B97F4A7C15
MASK = (1 << 64) - 1
STEPS = [i * GOLDEN for i in range(SECTOR // 8)]


def mix(x):
    for _ in range(2):
        x = (x ^ x >> 32) * GOLDEN & MASK
    return x ^ x >> 32


def pattern(drive, offset, number):
    """What the write with that number puts in a sector."""
    first = mix(mix(drive << 56 | offset | SECTOR - 1) ^ number)
    return struct.pack("<64Q", *[first + step & MASK for step in STEPS])


def last_writes(latencies):
    """For each sector of the volume, the requests that may have been the last to write it."""
    writes = defaultdict(list)
    for row in csv.DictReader(io.StringIO(latencies)):
        if row["operation"] != "write":
            continue
        offset, length, start = int(row["offset"]), int(row["length"]), int(row["start_ns"])
        assert offset % SECTOR == length % SECTOR == 0
        write = (start, start + int(row["latency_ns"]), int(row["request"]))
        for sector in range(offset, offset + length, SECTOR):
            writes[sector].append(write)
    return {
        sector: [request for _, end, request in own if end >= max(own)[0]]
        for sector, own in writes.items()
    }


def wrong_sectors(before, after, writes, first_number, first_byte, stripe=128 << 10):
    """Where the images hold anything but their last write, or else their earlier bytes."""
    expected = [bytearray(image) for image in before]
    for sector, requests in writes.items():
        row, drive = divmod(sector // stripe, len(before))
        at = first_byte + row * stripe + sector % stripe
        allowed = [pattern(drive, at, first_number + request) for request in requests]
        found = after[drive][at : at + SECTOR]
        expected[drive][at : at + SECTOR] = found if found in allowed else allowed[0]
    return [
        (drive, at)
        for drive, image in enumerate(after)
        if image != expected[drive]
        for at in range(0, len(image), SECTOR)
        if image[at : at + SECTOR] != expected[drive][at : at + SECTOR]
    ]
