"""`identify` on large galleries, with the default method and with `curvcode`.

python benchmarks/gallery.py [SIZE]...      (a million templates need 13 GB of temporary disk)

Times are wall times, the best of several, with the file in the page cache. The probe is a
template, so no time includes preprocessing. Opening is all that the first search takes beyond a
later one: reading the file, checking it and laying it out.
"""

import multiprocessing
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from timing import print_table, run_command

import fvtoolkit as fv
from fvtoolkit.data.simulator import simulate_finger
from fvtoolkit.gallery.contents import BLOCK_BYTES, Entry, insert_block
from fvtoolkit.gallery.file import GalleryFile
from fvtoolkit.registry import DEFAULT_METHOD, create_method
from fvtoolkit.storage.images import encode_png

FINGERS = 500  # the strangers repeat, but each copy has memory of its own
KEY = b"the key of this benchmark"
OWNER = 602  # a finger with veins clear enough for the threshold of the largest gallery


def seconds(work: Callable[[], object], repeat: int = 7) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeat))


def build(path: Path, size: int, owner: fv.Template, strangers: list[bytes]) -> None:
    """Whole blocks are written at once, since enrolling one by one would search each time."""
    fv.Gallery(path, owner.method).enroll("owner", owner)
    entries = [Entry(f"person {n}", False, strangers[n % FINGERS]) for n in range(size - 1)]
    step = BLOCK_BYTES // len(strangers[0]) + 1
    with GalleryFile(path, None, must_exist=True).open(write=True) as (database, contents):
        parts = (entries[n : n + step] for n in range(0, size - 1, step))
        blocks = [insert_block(database, part, contents.seal) for part in parts]
        contents.amend(database, blocks=[*contents.header.blocks, *blocks])


def measure(path: Path, size: int, probe: fv.Template, newcomer: fv.Template) -> list[str]:
    first = seconds(lambda: fv.Gallery(path).identify(probe), 3)
    tracemalloc.start()
    gallery = fv.Gallery(path)
    assert gallery.identify(probe).name == "owner"
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    search = seconds(lambda: gallery.identify(probe))
    verify = seconds(lambda: gallery.verify("owner", probe))
    writer = fv.Gallery(path)
    writer.enroll("newcomer", newcomer)
    enrol = seconds(lambda: writer.enroll("newcomer", newcomer, replace=True), 3)
    writer.remove("newcomer")
    writer.close()
    gallery.change_key(KEY)
    first_encrypted = seconds(lambda: fv.Gallery(path, key=KEY).identify(probe), 3)
    encrypted = seconds(lambda: gallery.identify(probe))
    gallery.change_key(None)
    times = search, first - search, verify, enrol, encrypted, first_encrypted - encrypted
    return [
        f"`{probe.method}`",
        f"{size:,}",
        *(f"{1000 * each:,.1f}" for each in times),
        *(f"{each / 1e6:,.0f}" for each in (peak, path.stat().st_size)),
    ]


def main(sizes: list[int], scratch: Path) -> None:
    enrolled, presented = (each.image for each in simulate_finger(OWNER, captures=1, views=[0]))
    others = [fv.preprocess(next(simulate_finger(n, views=[0])).image) for n in range(FINGERS)]
    (picture := scratch / "probe.png").write_bytes(encode_png(presented))
    rows = []
    for method in map(create_method, (DEFAULT_METHOD, "curvcode")):
        owner, probe = fv.extract(enrolled, method), fv.extract(presented, method)
        newcomer = fv.extract(next(simulate_finger(OWNER + 1, views=[0])).image, method)
        strangers = [method.pack(fv.extract(finger, method)) for finger in others]
        for size in sizes:
            build(path := scratch / "people.db", size, owner, strangers)
            row = measure(path, size, probe, newcomer)
            wall = min(run_command("verify", path, "owner", picture)[1] for _ in range(3))
            rows.append([*row, f"{wall:.2f}"])
            path.unlink()
    header = ["Method", "Templates", "`identify` ms", "Opening ms", "`verify` ms", "`enroll` ms"]
    header += ["Encrypted: `identify` ms", "Opening ms"]
    print_table([*header, "Peak MB", "File MB", "`fvtool verify` s"], rows)
    print(f"Cores: {multiprocessing.cpu_count()}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main([int(size) for size in sys.argv[1:]] or [10_000, 100_000], Path(folder))
