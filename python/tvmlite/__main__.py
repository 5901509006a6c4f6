"""`python -m tvmlite`."""

import sys

from tvmlite._cli import main

sys.exit(main())
