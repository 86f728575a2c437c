"""The agent loop as a pure step machine: journal entries in, consequences out.

It does no I/O and knows nothing of Temporal. Three users fold the same journal through it, and each
takes the consequences that it needs: the workflow the effects, a model step the edits, and
`handle.events()` the events.
"""

from helikon_temporal.driver.consequences import Append, Consequence, Delegate, Edit, edited
from helikon_temporal.driver.machine import Driver

__all__ = ["Append", "Consequence", "Delegate", "Driver", "Edit", "edited"]
