"""`python -m fairdice` is the `fairdice` command."""

import sys

from fairdice.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
