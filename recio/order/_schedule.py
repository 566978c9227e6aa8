"""A loader's place in its epochs, and the saved form of that place, which docs/distributed.md specifies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from recio._checks import integer
from recio.order._blocks import LANES, BlockOrder, block_length
from recio.order._sampling import Stamp, draw, is_sharded, sharded_steps, warn_if_unseeded
from recio.order._sharding import BatchRequest, Sharding
from recio.order._shuffles import SHUFFLE_VERSION, FileOrder, Order, epoch_key, shuffled
from recio.sources._catalog import Catalog

STATE_VERSION = 1


class Schedule:
    """`position` counts the slots of `epoch` that all ranks together have consumed.

    `ranks` gives the rank and the world size when they are needed; without it, `sharding` has them.
    """

    def __init__(
        self,
        catalog: Catalog,
        sharding: Sharding,
        seed: int,
        shuffle: bool | str,
        sampler: Any,
        ranks: Callable[[], tuple[int, int]] | None = None,
    ) -> None:
        # The catalog itself is not kept, so that a closed loader holds no file and can still give its state.
        self._samples = len(catalog)
        self._data = {"fingerprint": catalog.fingerprint, "name": catalog.path, "samples": len(catalog)}
        self._block_length = block_length(len(catalog), catalog.packed_bytes) if shuffle == "blocks" else 0
        self._given_sharding = sharding
        self._ranks = (lambda: (0, 1)) if is_sharded(sampler) else ranks
        self._seed = seed
        self._shuffle = shuffle
        self._sampler = sampler
        self.epoch = 0
        self.position = 0
        self._has_begun = False  # Once a pass has begun at this place, the next is a new epoch.
        self._sampler_epoch: object = 0  # This is the sampler's `epoch` as this schedule last left it.
        self._stamp: Stamp | None = None  # This is of the sampler's order in this epoch.
        self.generation = (
            0  # This changes whenever the place is moved, which a running pass then leaves alone.
        )

    @property
    def _sharding(self) -> Sharding:
        if self._ranks is None:
            return self._given_sharding
        rank, world_size = self._ranks()
        return dataclasses.replace(self._given_sharding, rank=rank, world_size=world_size)

    @property
    def batch_size(self) -> int:
        return self._given_sharding.batch_size

    @property
    def reach(self) -> int:
        """How many slots may lie between the first and the last sample of a run that is stored together."""
        return LANES * self._block_length

    def __len__(self) -> int:
        return self._sharding.steps(self._samples if self._sampler is None else len(self._sampler))

    def set_epoch(self, epoch: int) -> None:
        epoch = integer("epoch", epoch, 0)
        if epoch == self.epoch and not self._has_begun:
            self._move(epoch, self.position, self._stamp)
        else:
            self._move(epoch)

    def seek(self, epoch: int, step: int) -> None:
        """Make the next pass begin after this many steps of a whole epoch."""
        ranks = self._sampler.num_replicas if is_sharded(self._sampler) else self._sharding.world_size
        self._move(epoch, step * self.batch_size * ranks)

    def _move(self, epoch: int, position: int = 0, stamp: Stamp | None = None) -> None:
        self.epoch = epoch
        self.position = position
        self._stamp = stamp
        self._has_begun = False
        self.generation += 1
        if hasattr(self._sampler, "set_epoch"):
            self._sampler.set_epoch(epoch)
            self._sampler_epoch = getattr(self._sampler, "epoch", None)

    def begin(self) -> tuple[int, Iterator[BatchRequest]]:
        """Start a pass. Returns the key of its plans, and its steps."""
        told = getattr(self._sampler, "epoch", None) if hasattr(self._sampler, "set_epoch") else None
        if isinstance(told, int | np.integer) and told != self._sampler_epoch:  # by sampler.set_epoch(e)
            self.set_epoch(int(told))
        else:
            self.set_epoch(self.epoch + self._has_begun)
        steps = self._own_steps(self.epoch, self.position) if self._sampler is None else self._sampled_steps()
        self._has_begun = True
        return epoch_key(self._seed, self.epoch, "plan"), steps

    def _own_steps(self, epoch: int, position: int) -> Iterator[BatchRequest]:
        start = min(position, self._samples)
        return self._sharding.batches(self._order(epoch), start, interleaved=self._shuffle == "blocks")

    def _order(self, epoch: int) -> Order:
        count = self._samples
        if self._shuffle == "blocks":
            return BlockOrder(count, self._block_length, epoch_key(self._seed, epoch, "blocks"))
        if self._shuffle:
            return shuffled(count, epoch_key(self._seed, epoch, "order"))
        return FileOrder(count)

    def _sampled_steps(self) -> Iterator[BatchRequest]:
        sampler, sharding, saved = self._sampler, self._sharding, self._stamp
        if sharding.world_size > 1:
            warn_if_unseeded(sampler)
        ranks = sampler.num_replicas if is_sharded(sampler) else 1
        if saved and self.position and sharding.steps(-((self.position - saved.slots) // ranks)) <= 0:
            return iter(())  # the saved epoch was over, so its order does not matter
        order, stamp = draw(sampler, self._samples)
        if saved and self.position and stamp.hash != saved.hash:
            raise ValueError(
                f"the sampler's order for epoch {self.epoch} is not the one that the state was saved with. "
                "To resume within an epoch, a sampler must give the same order for the same epoch. "
                f"To go on with the next epoch instead, call set_epoch({self.epoch + 1})."
            )
        self._stamp = stamp
        if self.position >= stamp.slots:
            return iter(())
        if isinstance(order, np.ndarray) and is_sharded(sampler):
            return sharded_steps(sampler, order, sharding, self.position)
        return sharding.batches(order, self.position)

    def _identity(self) -> dict[str, Any]:
        return {"seed": self._seed, "shuffle": "sampler" if self._sampler is not None else self._shuffle}

    def state(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "shuffle_version": SHUFFLE_VERSION,
            "dataset": dict(self._data),
            **self._identity(),
            # Always the same keys, since torch.distributed.checkpoint loads only those that it finds here.
            "sampler": (self._stamp or Stamp(0, 0))._asdict(),
            "epoch": self.epoch,
            "position": self.position,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Changes nothing if it raises."""
        if not isinstance(state, Mapping) or "version" not in state:
            raise ValueError("state: expected what a recio Loader's state_dict() returned")
        for key, known in (("version", STATE_VERSION), ("shuffle_version", SHUFFLE_VERSION)):
            if state.get(key, known) != known:
                raise ValueError(
                    f"state: its {key} is {state[key]!r}, but this recio reads {known}. Upgrade recio."
                )
        if missing := _missing_keys(self.state(), state):
            raise ValueError(f"state: it lacks {', '.join(missing)}")
        saved = state["dataset"]
        if saved["fingerprint"] != self._data["fingerprint"]:
            raise ValueError(
                f"state: it was saved for {saved['name']} ({saved['samples']:,} samples), "
                f"which is not the same data as {self._data['name']} ({self._samples:,} samples)"
            )
        for key, value in self._identity().items():
            if state[key] != value:
                raise ValueError(
                    f"state: it was saved with {key}={state[key]!r}, but this loader has {key}={value!r}"
                )
        stamp = Stamp(*(integer(key, state["sampler"][key], 0) for key in Stamp._fields))
        limit = self._samples if self._sampler is None else stamp.slots
        self._move(
            integer("epoch", state["epoch"], 0), integer("position", state["position"], 0, limit), stamp
        )


def _missing_keys(expected: Mapping[str, Any], found: object, prefix: str = "") -> list[str]:
    missing = []
    for key, value in expected.items():
        if not isinstance(found, Mapping) or key not in found:
            missing.append(prefix + key)
        elif isinstance(value, Mapping):
            missing += _missing_keys(value, found[key], f"{prefix}{key}.")
    return missing


class EpochSetter:
    """`Loader.sampler`, where Lightning and loops written for torch's DataLoader announce each epoch."""

    __slots__ = ("set_epoch",)

    def __init__(self, schedule: Schedule) -> None:
        self.set_epoch = schedule.set_epoch
