"""`-m programs LINE...` runs each command line."""

import sys

from programs import call

for line in sys.argv[1:]:
    call(line)
