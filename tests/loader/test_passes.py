"""What peeks, breaks and errors do to a loader's place, alone and on several ranks."""

import json
import warnings
from dataclasses import dataclass, field

import pytest
from epochs import flat, global_steps, indices, small_loader, small_rec, steps
from hypothesis import given, settings
from hypothesis import strategies as st
from images import jpeg
from records.recfiles import payload, write_rec

import recio
from recio import transforms as T

COUNT = 23
BAD = {4, 17}
SHUFFLED = {"shuffle": True, "seed": 5}


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    return small_rec(tmp_path_factory.mktemp("passes") / "clean.rec", COUNT)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    path = tmp_path_factory.mktemp("passes") / "damaged.rec"
    images = [b"\xff\xd8\xff rubbish" if index in BAD else jpeg(16, 16, index) for index in range(COUNT)]
    write_rec(path, [payload(index, index, image) for index, image in enumerate(images)])
    return path


pytestmark = pytest.mark.filterwarnings("ignore:.*no seek file")


def place_of(loader):
    state = loader.state_dict()
    return state["epoch"], state["position"]


def ranks_of(path, world_size, batch_size=3, **options):
    return [
        small_loader(path, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


@pytest.mark.parametrize("epoch", [0, 1, 7])
def test_the_epoch_given_to_torchs_sampler_wins_over_a_peek(rec, epoch):
    data = pytest.importorskip("torch.utils.data")
    samplers = [data.DistributedSampler(range(COUNT), 2, rank, seed=1) for rank in range(2)]
    loaders = [small_loader(rec, 3, sampler=sampler) for sampler in samplers]
    next(iter(loaders[0]))

    for sampler in samplers:
        sampler.set_epoch(epoch)

    assert sorted(indices(global_steps(loaders))) == list(range(COUNT))
    assert [place_of(loader)[0] for loader in loaders] == [epoch, epoch]


def test_one_of_several_ranks_warns_once_when_a_peek_moves_its_epoch_on(rec):
    loader = small_loader(rec, 3, rank=0, world_size=2, **SHUFFLED)
    next(iter(loader))

    with pytest.warns(recio.RecioWarning, match=r"epoch 0 was left unfinished.*set_epoch") as caught:
        peeks = [next(iter(loader)) for _ in range(2)]

    assert (len(peeks), len(caught)) == (2, 1)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_lone_rank_a_named_epoch_and_a_finished_pass_do_not_warn(rec):
    alone = small_loader(rec, 3)
    named, finished = ranks_of(rec, 2)

    for epoch in range(2):
        named.set_epoch(epoch)
        next(iter(alone))
        next(iter(named))
        steps(finished)

    assert [place_of(loader)[0] for loader in (alone, named, finished)] == [1, 1, 1]


def test_a_set_of_paths_is_read_in_sorted_order(tmp_path):
    paths = [
        str(small_rec(tmp_path / f"{name}.rec", 1, [label], label)) for label, name in enumerate("abcdefgh")
    ]

    for unordered in (set(paths), frozenset(paths)):
        assert recio.Dataset(unordered).labels.tolist() == list(range(8))


def test_the_batch_after_a_bad_one_comes_next(damaged):
    batches = iter(small_loader(damaged, 4))
    assert next(batches).indices.tolist() == [0, 1, 2, 3]

    with pytest.raises(recio.DecodeError, match="record 4"):
        next(batches)

    assert next(batches).indices.tolist() == [8, 9, 10, 11]


def test_an_interrupted_next_is_tried_again(rec, monkeypatch):
    loader = small_loader(rec, 4)
    batches = iter(loader)
    next(batches)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("recio.decode._workers.Workers.finish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        next(batches)
    monkeypatch.undo()

    assert flat(batch.indices.tolist() for batch in batches) == list(range(4, COUNT))


def test_an_error_in_the_users_function_costs_only_its_batch(rec):
    failures = [ZeroDivisionError()]

    def fail_once(image, _):
        if failures:
            raise failures.pop()
        return image

    transform = [T.Lambda(fail_once), T.Resize((4, 4))]
    batches = iter(recio.Loader(rec, 10, transform, threads=1))

    with pytest.raises(ZeroDivisionError):
        next(batches)

    assert [batch.indices[0] for batch in batches] == [10, 20]


@dataclass
class Model:
    """The promises, in terms of whole epochs' orders. It has one (epoch, position) for each rank."""

    orders: dict
    batch_size: int
    places: list = field(default_factory=list)

    def step_end(self, position):
        return min(COUNT, position + self.batch_size * len(self.places))

    def expect(self, rank, epoch, position):
        """Return the valid indices of a rank's next batch, or None for an error, and move that rank's place."""
        end = self.step_end(position)
        rows = -((position - end) // len(self.places))
        slots = range(position + rank * rows, position + (rank + 1) * rows)
        if BAD & {self.orders[epoch][slot % COUNT] for slot in slots}:
            return None
        self.places[rank] = (epoch, end)
        return [self.orders[epoch][slot] for slot in slots if slot < COUNT]


def outcome(batches):
    try:
        batch = next(batches)
    except recio.DecodeError:
        return None
    return batch.indices[: batch.valid].tolist()


class EpochOrders(dict):
    """The orders that a lone, undisturbed loader gives."""

    def __init__(self, path):
        self.loader = small_loader(path, COUNT, **SHUFFLED)

    def __missing__(self, epoch):
        self.loader.set_epoch(epoch)
        self[epoch] = indices(steps(self.loader))
        assert sorted(self[epoch]) == list(range(COUNT))
        return self[epoch]


class Job:
    """Several ranks in step. Each action is done to their loaders and to the model, and the two are compared."""

    def __init__(self, path, orders, world_size, batch_size):
        self.loaders = ranks_of(path, world_size, batch_size, **SHUFFLED)
        self.model = Model(orders, batch_size, [(0, 0)] * world_size)

    def begin(self, epoch, position):
        self.epoch = epoch
        self.position = position
        self.model.places = [(epoch, position)] * len(self.loaders)
        self.passes = [iter(loader) for loader in self.loaders]
        self.step()

    def name_epoch(self, epoch):
        for loader in self.loaders:
            loader.sampler.set_epoch(epoch)
        self.begin(epoch, 0)

    def restore(self, state):
        for loader in self.loaders:
            loader.load_state_dict(json.loads(json.dumps(state)))
        self.begin(state["epoch"], state["position"])

    def step(self):
        for rank, batches in enumerate(self.passes):
            if self.position == COUNT:
                assert next(batches, None) is None
            else:
                assert outcome(batches) == self.model.expect(rank, self.epoch, self.position)
        self.position = self.model.step_end(self.position)

    def peek(self, rank):
        epoch = self.model.places[rank][0] + 1
        self.model.places[rank] = (epoch, 0)
        assert outcome(iter(self.loaders[rank])) == self.model.expect(rank, epoch, 0)


SHAPES = st.tuples(st.integers(1, 4), st.integers(1, 5))
ACTIONS = st.one_of(
    st.tuples(st.just("steps"), st.integers(1, 6)),
    st.tuples(st.just("peek"), st.integers(0, 3)),
    st.tuples(st.just("break"), st.integers(0, 3)),
    st.tuples(st.just("restart"), st.tuples(st.integers(0, 3), SHAPES)),
)


@settings(max_examples=150)
@given(shape=SHAPES, actions=st.lists(ACTIONS, min_size=1, max_size=10))
def test_any_peeks_breaks_errors_saves_and_restores_agree_with_the_model(rec, damaged, shape, actions):
    orders = EpochOrders(rec)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*left unfinished")
        job = Job(damaged, orders, *shape)
        job.name_epoch(0)
        for action, argument in actions:
            if action == "steps":
                for _ in range(argument):
                    job.step()
            elif action == "peek":
                job.peek(argument % len(job.loaders))
            elif action == "break":
                job.name_epoch(argument)
            else:
                saver, new_shape = argument
                state = job.loaders[saver % len(job.loaders)].state_dict()
                job = Job(damaged, orders, *new_shape)
                job.restore(state)
            assert [place_of(loader) for loader in job.loaders] == job.model.places
