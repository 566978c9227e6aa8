"""Runs the cases of cases.py, and reduces their batches to digests."""

import hashlib
import itertools
from collections import defaultdict

import numpy as np

import recio
import recio.mxnet as mx


class Digests:
    """A running digest for each part of the batches, so that a failure says which part has changed."""

    def __init__(self):
        self.hashes = defaultdict(hashlib.sha256)

    def add(self, part, array):
        self.hashes[part].update(f"{array.dtype.name} {array.shape}".encode())
        self.hashes[part].update(array.tobytes())

    def add_batch(self, indices, labels, views, valid):
        """The rows after the valid ones are repeats, and go into a part of their own."""
        parts = [("order", indices), ("labels", labels)]
        parts += [("pixels", view) for view in views]
        for part, array in parts:
            array = to_numpy(array)
            self.add(part, array[:valid])
            if valid < len(array):
                self.add("repeats", array[valid:])

    def add_loader_batch(self, batch):
        views = batch.images if isinstance(batch.images, tuple) else [batch.images]
        self.add_batch(batch.indices, batch.labels, views, batch.valid)

    def result(self):
        return {part: running.hexdigest()[:12] for part, running in self.hashes.items()}


def to_numpy(array):
    """A CuPy array is copied to the host."""
    return array.get() if hasattr(array, "get") else np.asarray(array)


def open_loader(folder, case, **overrides):
    path = folder / case.path
    options = {"batch_size": 10, "dtype": "uint8", "seed": 7, "threads": 2, **case.options, **overrides}
    if case.make_sampler is not None:
        with recio.RecordFile(path) as records:
            options["sampler"] = case.make_sampler(records.labels)
    return recio.Loader(path, transform=case.transform, **options)


def loader_digests(folder, case, **overrides):
    """The digests of every rank's batches in all of the case's passes."""
    digests = Digests()
    for rank in range(case.world_size):
        with open_loader(folder, case, rank=rank, world_size=case.world_size, **overrides) as loader:
            if case.first_epoch:
                loader.set_epoch(case.first_epoch)
            for _ in range(case.passes):
                for batch in itertools.islice(loader, case.most_batches):
                    digests.add_loader_batch(batch)
                if case.later_transform is not None:
                    loader.set_transform(case.later_transform)
    return digests.result()


def state_after(folder, case, steps):
    """The last rank's state after this many batches of the case's first epoch."""
    with open_loader(folder, case, rank=case.world_size - 1, world_size=case.world_size) as loader:
        loader.set_epoch(case.first_epoch)
        batches = iter(loader)
        for _ in range(steps):
            next(batches)
        return loader.state_dict()


def batches_after(folder, case, state, world_size, **overrides):
    """For each rank, the first indices and the digests of the rest of the saved epoch and of the next one."""
    ranks = []
    for rank in range(world_size):
        indices = []
        digests = Digests()
        with open_loader(folder, case, rank=rank, world_size=world_size, **overrides) as loader:
            loader.load_state_dict(state)
            epoch = loader.epoch
            for _ in range(2):
                for batch in itertools.islice(loader, case.most_batches):
                    indices += batch.indices[: batch.valid].tolist()
                    digests.add_loader_batch(batch)
        ranks.append({"epoch": epoch, "first_indices": indices[:8], "digests": digests.result()})
    return ranks


def mxnet_digests(folder, arguments):
    """The digests of two epochs of one of `recio.mxnet`'s iterators."""
    arguments = {
        "iterator": "ImageRecordIter",
        "path_imgrec": "photos.rec",
        "data_shape": (3, 27, 35),
        "batch_size": 10,
        "device_id": -1,
        **arguments,
    }
    for name in ("path_imgrec", "path_imgidx"):
        if name in arguments:
            arguments[name] = ";".join(str(folder / file) for file in arguments[name].split(";"))
    make_iterator = getattr(mx.io, arguments.pop("iterator"))
    iterator = make_iterator(**arguments)
    digests = Digests()
    for _ in range(2):
        for batch in iterator:
            valid = arguments["batch_size"] - batch.pad
            digests.add_batch(batch.index, batch.label[0], batch.data, valid)
        iterator.reset()
    return digests.result()
