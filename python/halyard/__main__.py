"""The `halyard` command."""

import os
import sys

from halyard._program import PROGRAM


def main() -> None:
    os.execv(PROGRAM, ["halyard", *sys.argv[1:]])


if __name__ == "__main__":
    main()
