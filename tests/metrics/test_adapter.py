"""The accumulators in torchmetrics and Lightning. Run as a program, this is one rank of two."""

import json
import pickle
import sys

import pytest
import torch
from torch.utils.data import DataLoader

from tests.files import launch
from tests.pictures import random
from torchsal.metrics import FixationScores, ObjectScores, SegmentScores

torchmetrics = pytest.importorskip("torchmetrics")

MAPS = random(7, 1, 12, 16)
MASKS = MAPS + random(7, 1, 12, 16, seed=1) > 1.1


def collection(**options):
    return torchmetrics.MetricCollection([ObjectScores(), SegmentScores()], **options)


def plain(kind, *tensors):
    """An accumulator of a program that has not imported torchmetrics."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "torchmetrics")
        scores = kind()
    assert not isinstance(scores, torchmetrics.Metric)
    scores.update(*tensors)
    return scores


def expected(part=slice(None), prefix=""):
    both = (plain(kind, MAPS[part], MASKS[part]) for kind in (ObjectScores, SegmentScores))
    scores = {prefix + name: x for each in both for name, x in each.compute().items()}
    return pytest.approx(scores, abs=1e-6)


def test_a_collection_steps_moves_clones_and_resets(device):
    scores = collection(prefix="val/")
    assert scores(MAPS[:3].requires_grad_(), MASKS[:3]) == expected(slice(3), "val/")
    assert not scores["ObjectScores"].statistics()["mae"].requires_grad
    clone, scores = scores.clone(prefix="test/"), scores.to(device).half()
    assert scores(MAPS[3:].to(device), MASKS[3:].to(device)) == expected(slice(3, 7), "val/")
    assert scores.compute() == expected(prefix="val/")
    assert clone.compute() == expected(slice(3), "test/")
    assert not scores.state_dict()
    scores.reset()
    scores.update(MAPS[5:].to(device), MASKS[5:].to(device))
    assert scores.compute() == expected(slice(5, 7), "val/")


def test_compute_groups_and_keywords():
    members = {"a": ObjectScores(), "b": ObjectScores(), "gaze": FixationScores()}
    scores = torchmetrics.MetricCollection(members)
    for maps, masks in zip(MAPS, MASKS, strict=True):
        scores.update(maps=maps, masks=masks, fixations=masks, density=masks)
    assert list(scores.compute_groups.values()) == [["a", "b"], ["gaze"]]
    alone = plain(ObjectScores, MAPS, MASKS), plain(FixationScores, MAPS, MASKS, MASKS)
    assert scores.compute()["b_mae"] == pytest.approx(alone[0].compute()["mae"])
    assert scores["gaze"].compute() == pytest.approx(alone[1].compute())


@pytest.mark.filterwarnings("error")
def test_a_metric_is_still_an_accumulator():
    whole, scores = plain(ObjectScores, MAPS, MASKS), ObjectScores()
    scores.add(plain(ObjectScores, MAPS[:2], MASKS[:2]).statistics())
    assert scores.compute() != whole.compute()
    scores, whole = pickle.loads(pickle.dumps((scores, whole)))
    scores.update(MAPS[2:], MASKS[2:])
    assert isinstance(scores, ObjectScores) and isinstance(scores, torchmetrics.Metric)
    assert (scores.compute(), scores.intervals()) == (whole.compute(), whole.intervals())
    assert {type(score) for score in scores.compute().values()} == {float}
    torch.testing.assert_close(scores.statistics(), whole.statistics())


@pytest.mark.slow
def test_two_ranks_of_lightning(tmp_path):
    pytest.importorskip("lightning")
    ranks = [launch(sys.executable, __file__, rank, cwd=tmp_path) for rank in (0, 1)]
    try:
        for process in ranks:
            output = process.communicate(timeout=200)[0]
            assert process.returncode == 0, output
    finally:
        for process in ranks:
            process.kill()
    for rank in 0, 1:
        logged, one_sided = json.loads((tmp_path / f"{rank}.json").read_text())
        assert logged == expected(prefix="val/")
        assert one_sided == expected(slice(2))


def one_rank(rank):
    import os
    from pathlib import Path

    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.scores = collection(prefix="val/")

        def validation_step(self, batch):
            self.scores.update(*batch)

        def on_validation_epoch_end(self):
            self.log_dict(self.scores.compute())
            self.scores.reset()

    store = torch.distributed.FileStore("store", 2)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
    trainer = lightning.Trainer(
        accelerator="cpu", strategy="ddp", devices=2, logger=False, use_distributed_sampler=False
    )
    pairs = list(zip(MAPS, MASKS, strict=True))
    [logged] = trainer.validate(Model(), DataLoader(pairs[5:] if rank else pairs[:5], 2))

    one_sided, alone = collection(), ObjectScores()
    if rank == 0:
        one_sided.update(MAPS[:2], MASKS[:2])
        alone.update(MAPS, MASKS)
        alone.compute()  # which must not wait for rank 1
    Path(f"{rank}.json").write_text(json.dumps([logged, one_sided.compute()]))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    one_rank(int(sys.argv[1]))
