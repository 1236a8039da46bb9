"""The REST service, in layers above the engine. docs/architecture.md lists them."""

import gc
import os

# Arrow's allocator hands freed pages back at once, and a large upload then spends a third of its time
# getting them zeroed again. It reads this when it is first loaded.
os.environ.setdefault("MIMALLOC_PURGE_DELAY", "1000")
# At the default of 700, a process that is starting spends much of its time collecting what it has imported.
gc.set_threshold(50_000)
