"""``python -m mtlcvx`` is the ``mtlcvx`` command."""

import sys

from mtlcvx.cli import main

if __name__ == "__main__":
    sys.exit(main())
