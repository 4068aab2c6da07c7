"""`python -m rulewright`."""

import sys

from rulewright.cli.main import main

sys.exit(main())
