"""Train a small CNN on several processes, with exact validation and a checkpoint that resumes mid-epoch.

    torchrun --nproc-per-node 2 examples/train_ddp.py train.rec val.rec --checkpoint run.pt

Kill it and start it again: it ends with the same weights as a run that was left alone (on a GPU, only with
torch's deterministic algorithms). Each process takes a GPU if there are any.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist

# torch would otherwise import this later, when its default arguments would keep the process group alive. Gloo's
# threads would then outlast `destroy_process_group`, and sometimes abort the process as it exits.
import torch.distributed.nn
from torch import nn

import recio
from recio import transforms as T

SIDE = 32
MEAN, STD = (0.5, 0.5, 0.5), (0.25, 0.25, 0.25)


def parse_arguments(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", help="a .rec file of labelled images")
    parser.add_argument("val", help="another, to measure accuracy on")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32, help="for each process")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, help="saved as it goes, and resumed from if it exists")
    parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
    return parser.parse_args(argv)


def make_loaders(args, device):
    """The loaders find the rank and the world size themselves."""
    common = {"batch_size": args.batch_size, "device": device, "framework": "torch"}
    augment = [
        T.Resize(SIDE),
        T.RandomCrop(SIDE, padding=4),
        T.RandomHorizontalFlip(),
        T.Normalize(MEAN, STD),
    ]
    plain = [T.Resize(SIDE), T.CenterCrop(SIDE), T.Normalize(MEAN, STD)]
    return (
        recio.Loader(
            args.train, transform=augment, shuffle=True, seed=args.seed, last_batch="drop", **common
        ),
        recio.Loader(args.val, transform=plain, **common),
    )


def make_model(classes):
    layers = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.BatchNorm2d(after), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * (SIDE // 8) ** 2, classes))


def save(parts, path):
    """One rank's loader state restores all ranks. The rename means that a kill leaves a whole file."""
    if path and dist.get_rank() == 0:
        torch.save({name: part.state_dict() for name, part in parts.items()}, f"{path}.partial")
        os.replace(f"{path}.partial", path)


def train(args, loader, device):
    torch.manual_seed(args.seed)
    model = make_model(recio.RecordFile(args.train).num_classes).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=args.epochs * len(loader))
    parts = {"model": model, "optimizer": optimizer, "rates": rates, "loader": loader}
    if args.checkpoint and args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
        report(f"resuming after step {rates.last_epoch} of {rates.total_steps}")

    parallel = nn.parallel.DistributedDataParallel(model)
    for _ in range(loader.epoch, args.epochs):  # after a restore, the first pass is the rest of its epoch
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(parallel(images), labels).backward()
            optimizer.step()
            rates.step()
            if rates.last_epoch % args.save_every == 0:
                save(parts, args.checkpoint)
    save(parts, args.checkpoint)
    for buffer in model.buffers():  # so that all ranks validate the model that was saved
        dist.broadcast(buffer, 0)
    return model


@torch.no_grad()
def validate(model, loader, device):
    """Counts every sample once, on any number of ranks, because the repeats lie outside `valid`."""
    model.eval()
    totals = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        is_right = model(batch.images).argmax(1) == batch.labels
        totals[0] += is_right[: batch.valid].sum()
        totals[1] += batch.valid
    dist.all_reduce(totals)
    return totals.tolist()


def report(text):
    if dist.get_rank() == 0:
        print(text, flush=True)


def main():
    args = parse_arguments()
    if "LOCAL_RANK" not in os.environ:
        raise SystemExit("start this with torchrun, such as: torchrun --nproc-per-node 2 train_ddp.py ...")
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train_loader, val_loader = make_loaders(args, device)
    right, total = validate(train(args, train_loader, device), val_loader, device)
    report(f"accuracy {right / total:.1%} ({right} of {total})\n{train_loader.stats()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
