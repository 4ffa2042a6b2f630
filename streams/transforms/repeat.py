"""Several crops of each row, in one array."""

from typing import Any

from streams.errors import whole_number
from streams.transforms.base import TransformLike
from streams.transforms.compose import Compose
from streams.transforms.copies import Copies


class Repeat(Compose):
    """Run `steps` on `n` copies of each row, with a draw for each, giving (rows, n, C, H, W).

    Later steps, those of `finish` too, run on each copy. Whatever moves with the image gets the
    same axis, and other sources come once. Copies that have fewer boxes than others of their row
    are padded with -1, and so are their classes. A larger `n` keeps the first copies as they were.
    """

    def __init__(self, n: int, steps: TransformLike) -> None:
        each = Compose(steps)
        super().__init__(Copies(whole_number("n", n, 1), each.writes or ("features",)), each)

    def _arguments(self) -> dict[str, Any]:
        return {"steps": self.steps}
