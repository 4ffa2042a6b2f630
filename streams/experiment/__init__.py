"""The front door. To learn the library, read `front_door.semi_supervised` first.

front_door   opens the data, selects the labeled rows, and says what each side reads
arguments    what its options of data and of budgets may be
pipeline     the order of its transforms
cutting      `windows`, which cuts recordings into rows before all that
loaders      `SemiSupervised`, which turns the sides into loaders
"""

from streams.experiment.front_door import semi_supervised
from streams.experiment.loaders import SemiSupervised

__all__ = ["SemiSupervised", "semi_supervised"]
