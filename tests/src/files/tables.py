"""Runs a command on tables that are given as text."""

import numpy as np
from arrays import JOIN, assert_same, refusal


def write(folder, texts):
    names = [f"{i}.csv" for i in range(len(texts))]
    for name, text in zip(names, texts, strict=True):
        (folder / name).write_bytes(text.encode())
    return names


def check(target, folder, texts, flags, wanted, command=JOIN):
    """Compares the result, and returns the notes."""
    names = write(folder, [texts] if isinstance(texts, str) else texts)
    done = target.run(command, *names, *flags.split(), "-o", "out.npy", cwd=folder)
    assert_same(np.load(folder / "out.npy"), np.array(wanted))
    return [line.removeprefix(f"{command}: ") for line in done.stderr.splitlines()]


def refuse(target, folder, texts, flags="", command=JOIN):
    names = write(folder, [texts] if isinstance(texts, str) else texts)
    return refusal(target, command, *names, *flags.split(), cwd=folder)
