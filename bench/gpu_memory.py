"""A program's memory on the GPU: all that is in use beyond what was before it started."""

from concurrent.futures import ThreadPoolExecutor, wait

from bench import engines

POLL_SECONDS = 0.05


def bytes_in_use() -> int:
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(int(mebibytes) << 20 for mebibytes in engines.run("nvidia-smi", *query).split())


def peak_of(*command: object) -> int:
    peak = before = bytes_in_use()
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(engines.run, *command)
        is_running = True
        while is_running:
            is_running = bool(wait([reply], POLL_SECONDS).not_done)
            peak = max(peak, bytes_in_use())
    reply.result()
    return peak - before
