"""A loader's place in its epochs, and the saved form of that place, which docs/distributed.md specifies."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from recio._checks import integer
from recio.order._blocks import BlockOrder, block_length
from recio.order._sampling import Stamp, draw, is_sharded, sharded_steps, warn_if_unseeded
from recio.order._sharding import BatchRequest, Sharding
from recio.order._shuffles import SHUFFLE_VERSION, FileOrder, Order, epoch_key, shuffled
from recio.sources._dataset import Dataset

STATE_VERSION = 1


class Schedule:
    """`position` counts the slots of `epoch` that all ranks together have consumed.

    `ranks` gives the rank and the world size when they are needed; without it, `sharding` has them.
    """

    def __init__(
        self,
        dataset: Dataset,
        sharding: Sharding,
        seed: int,
        shuffle: bool | str,
        sampler: Any,
        ranks: Callable[[], tuple[int, int]] | None = None,
    ) -> None:
        self._dataset = dataset
        self._given_sharding = sharding
        self._ranks = (lambda: (0, 1)) if is_sharded(sampler) else ranks
        self._seed = seed
        self._shuffle = shuffle
        self._sampler = sampler
        self.epoch = self._position = 0
        self._has_begun = False  # whether a pass has begun at this place, so that the next is a new epoch
        self._begun: tuple[int | None, int | None] = None, None  # the epochs of the last two passes
        self._sampler_epoch: object = 0  # its `epoch` attribute, as last left from here
        self._stamp: Stamp | None = None  # of the sampler's order in this epoch
        self.generation = 0  # changes whenever the place is moved, which a running pass then leaves alone

    @property
    def _sharding(self) -> Sharding:
        if self._ranks is None:
            return self._given_sharding
        rank, world_size = self._ranks()
        return dataclasses.replace(self._given_sharding, rank=rank, world_size=world_size)

    @property
    def batch_size(self) -> int:
        return self._given_sharding.batch_size

    def __len__(self) -> int:
        return self._sharding.steps(len(self._dataset if self._sampler is None else self._sampler))

    def set_epoch(self, epoch: int) -> None:
        epoch = integer("epoch", epoch, 0)
        if epoch == self.epoch and not self._has_begun:
            self._move(epoch, self._position, self._stamp)
        else:
            self._move(epoch)

    def seek(self, epoch: int, step: int) -> None:
        """Make the next pass begin after this many steps of a whole epoch."""
        ranks = self._sampler.num_replicas if is_sharded(self._sampler) else self._sharding.world_size
        self._move(epoch, step * self.batch_size * ranks)

    def _move(self, epoch: int, position: int = 0, stamp: Stamp | None = None) -> None:
        self.epoch, self._position, self._stamp, self._has_begun = epoch, position, stamp, False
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
        steps = (
            self._own_steps(self.epoch, self._position) if self._sampler is None else self._sampled_steps()
        )
        self._has_begun, self._begun = True, (self._begun[1], self.epoch)
        return epoch_key(self._seed, self.epoch, "plan"), steps

    def expected(self) -> Iterator[tuple[int, BatchRequest]]:
        """The key and the rows of the next pass's first steps, if the passes so far suggest that there will be one.

        A wrong guess wastes a quarter of an epoch at most. A sampler is never asked before its time.
        """
        before, epoch = self._begun
        if self._sampler is None and before is not None and epoch == before + 1:
            key = epoch_key(self._seed, epoch + 1, "plan")
            for rows in islice(self._own_steps(epoch + 1, 0), len(self) // 4):
                yield key, rows

    def advance(self, epoch: int, position: int) -> None:
        self.epoch, self._position = epoch, position

    def _own_steps(self, epoch: int, position: int) -> Iterator[BatchRequest]:
        start = min(position, len(self._dataset))
        return self._sharding.batches(self._order(epoch), start, interleaved=self._shuffle == "blocks")

    def _order(self, epoch: int) -> Order:
        count = len(self._dataset)
        if self._shuffle == "blocks":
            length = block_length(count, self._dataset.nbytes)
            return BlockOrder(count, length, epoch_key(self._seed, epoch, "blocks"))
        if self._shuffle:
            return shuffled(count, epoch_key(self._seed, epoch, "order"))
        return FileOrder(count)

    def _sampled_steps(self) -> Iterator[BatchRequest]:
        sampler, sharding, saved = self._sampler, self._sharding, self._stamp
        if sharding.world_size > 1:
            warn_if_unseeded(sampler)
        ranks = sampler.num_replicas if is_sharded(sampler) else 1
        if saved and self._position and sharding.steps(-((self._position - saved.slots) // ranks)) <= 0:
            return iter(())  # the saved epoch was over, so its order does not matter
        order, stamp = draw(sampler, len(self._dataset))
        if saved and self._position and stamp.hash != saved.hash:
            raise ValueError(
                f"the sampler's order for epoch {self.epoch} is not the one that the state was saved with. "
                "To resume within an epoch, a sampler must give the same order for the same epoch. "
                f"To go on with the next epoch instead, call set_epoch({self.epoch + 1})."
            )
        self._stamp = stamp
        if self._position >= stamp.slots:
            return iter(())
        if isinstance(order, np.ndarray) and is_sharded(sampler):
            return sharded_steps(sampler, order, sharding, self._position)
        return sharding.batches(order, self._position)

    def _identity(self) -> dict[str, Any]:
        return {"seed": self._seed, "shuffle": "sampler" if self._sampler is not None else self._shuffle}

    def state(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "shuffle_version": SHUFFLE_VERSION,
            "dataset": {
                "fingerprint": self._dataset.fingerprint,
                "name": self._dataset.paths[0],
                "samples": len(self._dataset),
            },
            **self._identity(),
            # Always the same keys, since torch.distributed.checkpoint loads only those that it finds here.
            "sampler": (self._stamp or Stamp(0, 0))._asdict(),
            "epoch": self.epoch,
            "position": self._position,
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
        saved, dataset = state["dataset"], self._dataset
        if saved["fingerprint"] != dataset.fingerprint:
            raise ValueError(
                f"state: it was saved for {saved['name']} ({saved['samples']:,} samples), "
                f"which is not the same data as {dataset.paths[0]} ({len(dataset):,} samples)"
            )
        for key, value in self._identity().items():
            if state[key] != value:
                raise ValueError(
                    f"state: it was saved with {key}={state[key]!r}, but this loader has {key}={value!r}"
                )
        stamp = Stamp(*(integer(key, state["sampler"][key], 0) for key in Stamp._fields))
        limit = len(dataset) if self._sampler is None else stamp.slots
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
