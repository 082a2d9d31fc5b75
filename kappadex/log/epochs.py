"""Epochs: which log the store belongs to, now and before."""

from kappadex.log.notes import Note, fetch_note
from kappadex.log.store import Store
from kappadex.schema.errors import Damaged

RESTORE = "If [log] url is right, run `kappadex restore` to go on from the mirror."


class Epoch(Note):
    epoch: int
    partitions: int
    log_id: str


def epoch_key(epoch: int) -> str:
    return f"epochs/{epoch:06d}.json"


def read_epochs(store: Store) -> list[Epoch]:
    """Oldest first."""
    epochs = []
    listed = (entry.key for entry in store.list("epochs/") if entry.key.endswith(".json"))
    for number, key in enumerate(listed):
        epoch = fetch_note(Epoch, store, key)
        if epoch is None or epoch.epoch != number:
            raise missing_epoch(number)
        epochs.append(epoch)
    return epochs


def missing_epoch(epoch: int) -> Damaged:
    return Damaged(f"The store has lost {epoch_key(epoch)}.", hint="Put it back from a backup of the store.")
