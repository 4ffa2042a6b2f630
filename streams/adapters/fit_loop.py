"""Keeping a loader in step with Lightning's loop. It imports nothing of Lightning.

Lightning tells a dataloader only the number of an epoch, and after a resume that is not enough.
It counts an epoch that `max_time` cut short as done, and under `max_steps` it counts epochs in
which it draws nothing. So a resumed loader keeps its own count, and asks the loop two things:
whether the last batch was trained on, and whether a new epoch begins.
"""

from typing import Any

from streams.adapters.calls import running
from streams.errors import warn
from streams.loader import Loader

_LIGHTNING = ("lightning", "pytorch_lightning")


class FitLoop:
    """Places `loader` in the epochs of Lightning's `fit`, if that is what iterates it.

    Attributes:
        has_state: Whether a state was loaded since the last epoch began.
    """

    def __init__(self, loader: Loader) -> None:
        self.loader, self.has_state = loader, False
        self._resumed: Any = None  # The loop that resumed, from the loader's state.

    def set_epoch(self, epoch: int) -> None:
        """Go to `epoch`, unless Lightning asks and the loader's state knows better."""
        calls = running(*_LIGHTNING)
        loop = next(
            (call.f_locals["self"] for call in calls if call.f_code.co_name == "on_advance_start"),
            None,
        )
        # Lightning leaves this out once `estimated_stepping_batches` has set the data up.
        getattr(loop, "_load_combined_loader_states", lambda: None)()
        has_state, self.has_state = self.has_state, False
        if loop is not self._resumed:
            self._resumed = None
        if loop is None:
            self.loader.set_epoch(epoch)
        elif not isinstance(self.loader.length, int):
            self._set_unsized(loop, epoch)
        elif has_state and loop.trainer.ckpt_path and len(self.loader) >= loop.max_batches:
            self._resume(loop)
        elif self._resumed is None:
            self.loader.set_epoch(epoch)

    def begin(self) -> bool:
        """Get ready for a loop's first draw, and return whether the loop is to give batches."""
        self.has_state = False
        if self._resumed is None or not any(running(*_LIGHTNING)):
            return True
        done = self._resumed.batch_idx + 1
        if self.loader.offset and not done:  # The trainer has left the rest of the epoch out.
            self.loader.set_epoch(self.loader.epoch + 1)
        return bool(done < self._resumed.max_batches)  # It may ask for more of a finished epoch.

    def _resume(self, loop: Any) -> None:
        self._resumed = loop
        batches, last = loop.epoch_loop.batch_progress, self.loader.step - 1
        if getattr(loop, "restarted_on_epoch_start", False):
            batches.reset_on_run()  # It would take the last epoch's count for this one's.
        elif last >= 0 and batches.current.processed == last % len(self.loader):
            self.loader.seek(last)  # The checkpoint was written inside this step.
            # Lightning would go on counting it as begun, and misread every later checkpoint.
            batches.total.reset_on_restart()
            batches.is_last_batch = False

    def _set_unsized(self, loop: Any, epoch: int) -> None:
        if loop.trainer.ckpt_path:
            warn(
                "Lightning reads ahead in a loader of unknown length, so this resumed run skips "
                "or repeats batches. Pass length= to from_generator, or steps_per_epoch= to the "
                "loader."
            )
        if epoch > self.loader.epoch:  # Else it would take back the batch that was read ahead.
            self.loader.set_epoch(epoch)
