"""The wall clock. Everything else about time comes from the event loop."""

import time

now = time.time
