"""Times the commands on files beside NumPy, as whole processes, and checks every result.

The commands come from PATH. The scratch folder needs room for five times --bytes.
"""

import argparse
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

JOIN = "gpu-grow"
SUMS = ["gpu-managed-add", "gpu-shmem-add"]

NUMPY_SUM = "np.save(out, np.load(inputs[0]) + np.load(inputs[1]))"
NUMPY_JOIN = "np.save(out, np.concatenate([np.load(path) for path in inputs]))"
NUMPY_TEXT = "np.save(out, np.loadtxt(inputs[0], dtype='{}', delimiter={!r}))"


@dataclass
class Bench:
    folder: Path
    devices: list[str]
    runs: int

    def seconds(self, line: Sequence[str | Path], out: Path) -> list[float]:
        """Each run makes a new file, and finds no earlier one still being written back."""
        times = []
        for _ in range(self.runs):
            out.unlink(missing_ok=True)
            start = time.perf_counter()
            subprocess.run([*line, out], check=True)
            times.append(time.perf_counter() - start)
        return times

    def compare(
        self,
        title: str,
        statement: str,
        inputs: list[Path],
        commands: list[str],
        targets: dict[str, float],
    ) -> float:
        """Prints a row for each command and device, and returns the first one's time."""
        theirs, ours = self.folder / "numpy.npy", self.folder / "ours.npy"
        script = f"import sys, numpy as np; *inputs, out = sys.argv[1:]; {statement}"
        times = self.seconds([sys.executable, "-c", script, *inputs], theirs)
        peer, wanted, medians = statistics.median(times), np.load(theirs), []
        theirs.unlink()
        print(f"\n{title}\n  {'NumPy':24}{summary(times)}")
        for device in self.devices:
            kind = "cpu" if device == "cpu" else "gpu"
            for command in commands:
                times = self.seconds([command, "--device", device, *inputs, "-o"], ours)
                found = np.load(ours, mmap_mode="r")
                if found.dtype != wanted.dtype or not np.array_equal(found, wanted):
                    sys.exit(f"{command} on the {kind} differs from NumPy")
                del found
                ours.unlink()
                medians.append(statistics.median(times))
                ratio = peer / medians[-1]
                print(
                    f"  {f'{command}, {kind}':24}{summary(times)}{ratio:7.2f} x"
                    f"{verdict(ratio, targets.get(kind))}",
                    flush=True,
                )
        return medians[0]

    def arrays(self, size: int) -> None:
        side = math.isqrt(size // 4)
        rng = np.random.default_rng(1)
        a, b, f = (self.folder / f"{name}.npy" for name in "abf")
        np.save(a, rng.random((side, side), np.float32))
        np.save(b, rng.random((side, side), np.float32))
        np.save(f, rng.random((side, side), np.float32).T)
        subprocess.run(["sync", a, b, f], check=True)
        files = f"two cached files of {side} x {side} f32"
        self.compare(f"Sum of {files}", NUMPY_SUM, [a, b], SUMS, {"cpu": 4, "gpu": 2})
        self.compare(
            "The same with one in Fortran order", NUMPY_SUM, [a, f], SUMS, {"cpu": 5, "gpu": 5}
        )
        self.compare(f"Join of {files}", NUMPY_JOIN, [a, b], [JOIN], {})
        for path in a, b, f:
            path.unlink()

    def text(self, count: int) -> None:
        rng = np.random.default_rng(2)
        path = self.folder / "numbers.txt"
        block = count // 100
        kinds = [
            ("integers, one a line", "i8", "%d", None, rng.integers(0, 10**7, block)),
            ("short decimals, as CSV", "f8", "%.4f", ",", rng.normal(size=(block // 10, 10))),
            ("decimals as savetxt writes them", "f8", "%.18e", None, rng.normal(size=block)),
        ]
        for name, dtype, form, delimiter, numbers in kinds:
            np.savetxt(path, numbers, form, delimiter or " ")
            text = path.read_bytes()
            path.write_bytes(text * 100)
            statement = NUMPY_TEXT.format(dtype, delimiter)
            whole = self.compare(
                f"{count:,} {name}", statement, [path], [JOIN], {"cpu": 1, "gpu": 1}
            )
            path.write_bytes(text * 25)
            line: list[str | Path] = [JOIN, "--device", self.devices[0], path, "-o"]
            quarter = statistics.median(self.seconds(line, self.folder / "ours.npy"))
            print(f"  4 times the text takes {whole / quarter:.2f} times as long")


def summary(times: list[float]) -> str:
    return f"{statistics.median(times):7.3f} s ({min(times):.3f} to {max(times):.3f})"


def verdict(ratio: float, target: float | None) -> str:
    if target is None:
        return ""
    return f"   target {target:g} x: {'met' if ratio >= target else 'MISSED'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--bytes", type=int, default=1 << 30, help="of each array")
    parser.add_argument("--numbers", type=int, default=10_000_000, help="of each text")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["arrays", "text"])
    flags = parser.parse_args()

    probe = subprocess.run([JOIN, "--device", "0"], capture_output=True, text=True, check=False)
    devices = ["cpu"] if probe.returncode else ["cpu", "0"]
    print(f"Whole processes beside NumPy {np.__version__}: medians of {flags.runs} runs")
    if probe.returncode:
        print(f"The GPU's rows are left out: {probe.stderr.strip()}")
    flags.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=flags.scratch) as folder:
        bench = Bench(Path(folder), devices, flags.runs)
        if flags.only != "text":
            bench.arrays(flags.bytes)
        if flags.only != "arrays":
            bench.text(flags.numbers)


if __name__ == "__main__":
    main()
