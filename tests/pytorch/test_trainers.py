"""Lightning, accelerate, Hugging Face's Trainer and Keras each train a few steps on recio's batches."""

import pytest
from programs import tinted

import recio
from recio import transforms as T

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
recio_torch = pytest.importorskip("recio.torch")
DataLoader, adopt = recio_torch.DataLoader, recio_torch.adopt
v1 = torchvision.transforms
cross_entropy = torch.nn.functional.cross_entropy

pytestmark = pytest.mark.filterwarnings("error::recio.RecioWarning")

COUNT = 20
CLASSES = 4


@pytest.fixture(scope="module")
def tints(tmp_path_factory):
    root = tmp_path_factory.mktemp("tints")
    for index in range(COUNT):
        path = root / str(index % CLASSES) / f"{index}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(tinted(index % CLASSES, index))
    return root


@pytest.fixture
def dataset(tints):
    return torchvision.datasets.ImageFolder(
        tints, v1.Compose([v1.CenterCrop(8), v1.ToTensor(), v1.Normalize(0.5, 0.25)])
    )


@pytest.fixture
def only_recio_reads(monkeypatch):
    """Fails a test in which a framework iterates over one of torch's own loaders."""
    monkeypatch.setattr(torch.utils.data.DataLoader, "__iter__", lambda _: pytest.fail("torch is loading"))


def own_loader(tints, **options):
    return recio.Loader(tints, 4, [T.RandomCrop(8), T.Normalize(0.5, 0.25)], shuffle=True, **options)


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, CLASSES, bias=False)
        torch.nn.init.zeros_(self.linear.weight)

    def forward(self, pixel_values, labels):
        logits = self.linear(pixel_values.mean((2, 3)))
        return {"loss": cross_entropy(logits, labels), "logits": logits}


def accuracy(model, dataset):
    images, labels = torch.utils.data.default_collate([dataset[index] for index in range(COUNT)])
    return (model.float()(images, labels)["logits"].argmax(1) == labels).float().mean()


@pytest.mark.filterwarnings("ignore:::lightning")
@pytest.mark.parametrize(("precision", "dtype"), [("32-true", torch.float32), ("bf16-true", torch.bfloat16)])
@pytest.mark.parametrize("kind", ["DataLoader", "Loader"])
def test_lightning_trains(tints, dataset, only_recio_reads, kind, precision, dtype):
    lightning = pytest.importorskip("lightning")
    seen = []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Classifier()

        def training_step(self, batch):
            seen.append((batch[0].dtype, batch.valid if kind == "Loader" else len(batch[1])))
            return self.model(*batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.5)

    module = Module()
    loader = (
        own_loader(tints, framework="torch") if kind == "Loader" else DataLoader(dataset, 4, shuffle=True)
    )
    lightning.Trainer(max_epochs=2, accelerator="cpu", precision=precision, barebones=True).fit(
        module, loader
    )

    assert seen == [(dtype, 4)] * 10
    assert accuracy(module.model, dataset) == 1


def test_lightning_keeps_recio_when_it_adds_its_distributed_sampler(dataset, only_recio_reads):
    fabric = pytest.importorskip("lightning.fabric")
    environment = fabric.plugins.environments.LightningEnvironment()
    environment.set_world_size(2)
    strategy = fabric.strategies.DDPStrategy(
        parallel_devices=[torch.device("cpu")] * 2, cluster_environment=environment
    )
    runner = fabric.Fabric(strategy=strategy, accelerator="cpu", devices=2)
    runner._launched = True  # No second process is needed for this.

    loader = runner.setup_dataloaders(DataLoader(dataset, 4, device="meta"), move_to_device=False)

    assert [(images.is_meta, len(images)) for images, _ in loader] == [(True, 4), (True, 4), (True, 2)]


@pytest.fixture
def accelerate():
    """Its state belongs to the process, so each test resets it."""
    module = pytest.importorskip("accelerate")
    yield module
    module.state.AcceleratorState._reset_state(reset_partial_state=True)
    module.state.GradientState._reset_state()


@pytest.mark.parametrize("kind", ["DataLoader", "Loader"])
def test_accelerate_syncs_gradients_at_an_epochs_last_batch(
    accelerate, tints, dataset, only_recio_reads, kind
):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=3)
    model = Classifier()
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.5))
    if kind == "Loader":
        loader = own_loader(tints, framework="torch")
    else:
        loader = adopt(accelerator.prepare(DataLoader(dataset, 4, shuffle=True)), device=accelerator.device)

    synced = []
    for _ in range(2):
        for step, (images, labels) in enumerate(loader, 1):
            if kind == "Loader" and step == len(loader):
                accelerator.step = -1
            with accelerator.accumulate(model):
                accelerator.backward(model(images, labels)["loss"])
                optimizer.step()
                optimizer.zero_grad()
            synced.append(accelerator.sync_gradients)

    assert synced == [False, False, True, False, True] * 2
    assert accuracy(model, dataset) == 1


@pytest.mark.parametrize("options", [{}, {"split_batches": True}, {"use_seedable_sampler": True}], ids=str)
def test_accelerate_shards_and_skips_as_it_does_with_torchs_loader(accelerate, dataset, options):
    def batches(loader_class, wrap):
        torch.manual_seed(0)
        loader = accelerate.data_loader.prepare_data_loader(
            loader_class(dataset, 4, shuffle=True), num_processes=2, process_index=1, **options
        )
        return list(wrap(loader)) + list(wrap(accelerate.skip_first_batches(loader, 1)))

    torch.testing.assert_close(batches(DataLoader, adopt), batches(torch.utils.data.DataLoader, iter))


def as_dict(samples):
    images, labels = torch.utils.data.default_collate(samples)
    return {"pixel_values": images, "labels": labels}


@pytest.mark.parametrize("collate_fn", [None, as_dict])
def test_a_copy_that_was_not_adopted_warns(accelerate, dataset, collate_fn):
    prepared = accelerate.Accelerator(cpu=True).prepare(DataLoader(dataset, 4, collate_fn=collate_fn))

    with pytest.warns(recio.RecioWarning, match=r"recio\.torch\.adopt"):
        next(iter(prepared))
    with pytest.warns(recio.RecioWarning, match=r"recio\.torch\.adopt"):
        next(iter(accelerate.skip_first_batches(adopt(prepared), 1)))


def test_only_what_accelerate_has_prepared_can_be_adopted(dataset):
    with pytest.raises(TypeError, match="expected what accelerate has made"):
        adopt(DataLoader(dataset, 4))


def test_trainer_trains_evaluates_and_resumes(accelerate, dataset, only_recio_reads, tmp_path):
    transformers = pytest.importorskip("transformers")

    class RecioTrainer(transformers.Trainer):
        def get_train_dataloader(self):
            return adopt(super().get_train_dataloader(), device=self.args.device)

        def get_eval_dataloader(self, *args):
            return adopt(super().get_eval_dataloader(*args), device=self.args.device)

        def get_resumed_dataloader(self, *args):
            return adopt(super().get_resumed_dataloader(*args), device=self.args.device)

    def train(checkpoint):
        arguments = transformers.TrainingArguments(
            tmp_path,
            use_cpu=True,
            num_train_epochs=2,
            per_device_train_batch_size=4,
            learning_rate=0.1,
            save_steps=3,
            disable_tqdm=True,
            report_to=[],
        )
        trainer = RecioTrainer(Classifier(), arguments, as_dict, train_dataset=dataset, eval_dataset=dataset)
        trainer.train(checkpoint)
        return trainer

    whole = train(None)
    resumed = train(str(tmp_path / "checkpoint-3"))

    assert accuracy(whole.model, dataset) == 1
    assert whole.evaluate()["eval_loss"] < 0.7
    assert torch.equal(resumed.model.linear.weight, whole.model.linear.weight)


@pytest.mark.parametrize("kind", ["DataLoader", "Loader"])
def test_keras_trains(tints, dataset, only_recio_reads, kind, tmp_path, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    keras = pytest.importorskip("keras")
    pooling = keras.layers.GlobalAveragePooling2D("channels_first")
    model = keras.Sequential([pooling, keras.layers.Dense(CLASSES, "softmax", kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", metrics=["accuracy"])

    if kind == "Loader":
        loader = own_loader(tints)
        batches = (batch for _ in range(2) for batch in loader)
        history = model.fit(batches, epochs=2, steps_per_epoch=len(loader), shuffle=False, verbose=0)
    else:
        history = model.fit(DataLoader(dataset, 4, shuffle=True), epochs=2, shuffle=False, verbose=0)

    assert history.history["accuracy"][-1] == 1
    assert int(model.optimizer.iterations) == 10
