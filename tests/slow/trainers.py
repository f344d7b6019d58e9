"""Programs that use a `ClipLoader` as the users of Lightning and Accelerate do. torchrun starts them."""

import json
import os
import sys
from pathlib import Path

import torch
from torch.utils.data import WeightedRandomSampler

from isolated_decode.torch import ClipLoader

from ..training.clips import augmented, contents


def with_lightning(folder, dataset):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, make_loader):
            super().__init__()
            self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []
            self.make_loader = make_loader

        def train_dataloader(self):
            return self.make_loader()

        def training_step(self, batch, _):
            self.seen.append([self.current_epoch, contents(batch)])
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def fit(make_loader, callbacks=(), checkpoint=None):
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            max_epochs=3,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            logger=False,
            enable_progress_bar=False,
        )
        trainer.fit(model := Model(make_loader), ckpt_path=checkpoint)
        return model.seen

    lightning.seed_everything(0)
    loaders = {
        "shuffle": lambda: ClipLoader(dataset, 2, shuffle=True),
        "sampler": lambda: ClipLoader(dataset, 2, sampler=WeightedRandomSampler([1] * 11, 11, False)),
    }
    found = {}
    for name, make_loader in loaders.items():
        saving = lightning.pytorch.callbacks.ModelCheckpoint(
            folder / name, "{step}", every_n_train_steps=4, save_top_k=-1
        )
        found[name] = [fit(make_loader, [saving]), fit(make_loader, checkpoint=folder / name / "step=4.ckpt")]
    return found


def with_accelerate(folder, dataset):
    import accelerate

    def epoch_of(loader):
        return [contents(batch) for batch in loader]

    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    accelerate.utils.set_seed(0, device_specific=True)
    found = {"gathered": [], "synced": []}
    for arguments in (
        {"batch_size": 2},
        {"batch_size": 4},
        {"batch_size": 5},
        {"batch_size": 3, "sampler": range(11)},
    ):
        loader = accelerator.prepare(ClipLoader(dataset, **arguments))
        gathered = [accelerator.gather_for_metrics(batch["index"]) for batch in loader]
        found["gathered"].append(torch.cat(gathered).tolist())
    found["afterwards"] = accelerator.gather_for_metrics(torch.zeros(9)).numel()

    loader = accelerator.prepare(ClipLoader(dataset, 2, shuffle=True))
    accelerator.register_for_checkpointing(loader)
    for _ in loader:
        with accelerator.accumulate():
            found["synced"].append(accelerator.sync_gradients)
    unbroken = []
    for batch in loader:
        unbroken.append(contents(batch))
        if len(unbroken) == 1:
            accelerator.save_state(folder / "state")
    found["unbroken"] = [unbroken, epoch_of(loader)]

    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "state")
    found["loaded"] = [epoch_of(loader), epoch_of(loader)]
    accelerator.load_state(folder / "state")
    found["loaded and skipped"] = [epoch_of(accelerator.skip_first_batches(loader, 1)), epoch_of(loader)]

    loader = accelerator.prepare(ClipLoader(dataset, 2, shuffle=True))
    loader.set_epoch(1)
    rest = accelerator.skip_first_batches(loader, 1)
    found["skipped"] = [epoch_of(rest), epoch_of(loader)]
    loader.set_epoch(1)
    found["all skipped"] = [epoch_of(accelerator.skip_first_batches(loader, 3)), epoch_of(loader)]
    rest = accelerator.skip_first_batches(accelerator.prepare(ClipLoader(dataset, 2)), 1)
    found["gathered after a skip"] = [
        accelerator.gather_for_metrics(batch["index"]).tolist() for batch in rest
    ]
    accelerator.end_training()
    return found


if __name__ == "__main__":
    program, folder, *sources = sys.argv[1:]
    found = globals()[program](Path(folder), augmented(sources))
    Path(folder, f"{os.environ['RANK']}.json").write_text(json.dumps(found))
