"""What the suites share. `host`, `script` and `text` also run in the other libraries' environments."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRATCH = ROOT / ".helikon" / "bench"
