"""The command line that the benchmarks of the host share."""

import argparse


def read_arguments(description: str | None, quick: str) -> argparse.Namespace:
    """`quick` says what is left out of a short run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("crossdex", help="a release build")
    parser.add_argument("codex")
    parser.add_argument("--quick", action="store_true", help=quick)
    return parser.parse_args()
