"""`python -m sealite`. This is the client's only import from above, and nothing imports it."""

import sys

from sealite_command import main

sys.exit(main())
