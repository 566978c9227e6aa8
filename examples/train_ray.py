"""Train on a Ray cluster with Ray Train, and go on from the last checkpoint when a worker is lost.

    ray start --head
    python examples/train_ray.py /shared/train.rec --storage /shared/runs --workers 2

Every node must see both paths. Each worker has its own loader, which takes its rank from the process group
that Ray Train has set up.
"""

import argparse
import os
import tempfile

import ray.train.torch
import torch
from torch import nn

import recio
from recio import transforms as T

SIDE = 32


def train(config):
    loader = recio.Loader(
        config["rec"],
        batch_size=config["batch_size"],
        transform=[
            T.RandomResizedCrop(SIDE, scale=(0.6, 1)),
            T.RandomHorizontalFlip(),
            T.Normalize(0.5, 0.25),
        ],
        shuffle=True,
        last_batch="pad",
        device=ray.train.torch.get_device(),
        framework="torch",
    )
    torch.manual_seed(0)
    classes = recio.RecordFile(config["rec"]).num_classes
    model = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(SIDE**2, classes))
    parallel = ray.train.torch.prepare_model(model)  # saving `model` lets any number of workers resume
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    first_epoch = 0
    if checkpoint := ray.train.get_checkpoint():
        with checkpoint.as_directory() as folder:
            for name, state in torch.load(os.path.join(folder, "state.pt"), map_location="cpu").items():
                parts[name].load_state_dict(state)
        first_epoch = loader.epoch + 1
        print(f"resuming after epoch {loader.epoch}")

    for epoch in range(first_epoch, config["epochs"]):
        loader.set_epoch(epoch)
        totals = torch.zeros(2, dtype=torch.float64, device=ray.train.torch.get_device())
        for batch in loader:
            losses = nn.functional.cross_entropy(parallel(batch.images), batch.labels, reduction="none")
            loss = losses[: batch.valid].sum()  # every rank takes the step, even one without a valid row
            optimizer.zero_grad()
            (loss / len(losses)).backward()
            optimizer.step()
            totals[0] += loss.detach()
            totals[1] += batch.valid
        torch.distributed.all_reduce(totals)
        metrics = {"epoch": epoch, "loss": float(totals[0] / totals[1]), "images": int(totals[1])}
        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if ray.train.get_context().get_world_rank() == 0:
                states = {name: part.state_dict() for name, part in parts.items()}
                torch.save(states, os.path.join(folder, "state.pt"))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report(metrics, checkpoint=checkpoint)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rec", type=os.path.abspath, help="a .rec file of labelled images")
    parser.add_argument("--storage", type=os.path.abspath, required=True, help="a folder for checkpoints")
    parser.add_argument("--name", help="of the run; give an earlier run's to go on with it")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="for each worker")
    args = parser.parse_args()

    ray.init(address="auto")
    trainer = ray.train.torch.TorchTrainer(
        train,
        train_loop_config=vars(args),
        scaling_config=ray.train.ScalingConfig(num_workers=args.workers, use_gpu=args.gpu),
        run_config=ray.train.RunConfig(
            name=args.name,
            storage_path=args.storage,
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
            failure_config=ray.train.FailureConfig(max_failures=2),
        ),
    )
    print("epoch {epoch}: loss {loss:.3f} over {images} images".format(**trainer.fit().metrics))


if __name__ == "__main__":
    main()
