"""The files of earlier releases, where the frameworks that they need are installed."""

from pathlib import Path


def test_cases(user, cpu):
    user.need_modules("torch", "transformers")
    user.run_cases(cpu, Path(__file__).with_name("stored_cases.py"))
