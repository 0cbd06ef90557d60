"""A loader of several processes on torch.cuda.gds: torch_loader.py FOLDER. It needs a GPU."""

import multiprocessing
import os
import sys
from pathlib import Path

import torch

WORKERS, SHARDS, SHARD_BYTES = 3, 4, 8 << 20


def load(paths):
    tensor = torch.empty(SHARD_BYTES, dtype=torch.uint8, device="cuda")
    torch.cuda.gds.gds_register_buffer(tensor.untyped_storage())
    for path in paths:
        torch.cuda.gds.GdsFile(str(path), os.O_RDONLY).load_storage(tensor.untyped_storage())
        expected = torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8)
        assert torch.equal(tensor.cpu(), expected), path
    torch.cuda.gds.gds_deregister_buffer(tensor.untyped_storage())


if __name__ == "__main__":
    shards = [Path(sys.argv[1]) / f"shard{i}" for i in range(WORKERS * SHARDS)]
    for shard in shards:
        shard.write_bytes(os.urandom(SHARD_BYTES))
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=load, args=(shards[i::WORKERS],)) for i in range(WORKERS)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
