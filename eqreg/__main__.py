"""``python -m eqreg``."""

import sys

from eqreg._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
