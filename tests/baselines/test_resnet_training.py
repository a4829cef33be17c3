import numpy as np
import pytest
import torch
import torchvision
from resnet_baseline import ResNet, fine_tuning
from resnet_baseline.fine_tuning import Trainer
from resnet_baseline.inputs import NetworkInputs
from resnet_baseline.network import adapted, pretrained
from safetensors.torch import save_file
from support import cli, items, rows, scores, solver, tiny

from connectomebench.core.workspace import Workspace
from connectomebench.public import BadInputError, Example, Training
from connectomebench.sources import load_study
from connectomebench.tasks.questions import Questions

pytestmark = pytest.mark.slow


def examples(drawn, task):
    questions = Questions(Workspace(load_study(drawn / "study.toml"), drawn))
    return [Example(questions.pose(item, ""), item.answer) for item in items(drawn / "study.toml", drawn, task)]


def trainer(network, taught, size_px=64):
    inputs, classes = NetworkInputs(size_px), sorted({example.answer for example in taught})
    inputs.load([example.question for example in taught])
    return Trainer(adapted(network, 3, len(classes)), inputs, Training("key", taught, []), classes)


@pytest.mark.parametrize(
    ("task", "shape"),
    [
        ("segment-type", (3, 512, 512)),
        ("merge-binary", (3, 512, 512)),
        ("merge-choice", (6, 512, 512)),
        ("split-binary", (3, 512, 1536)),
        ("split-choice", (3, 512, 3072)),
    ],
)
def test_inputs_are_normalised_and_never_augmented(drawn, task, shape):
    inputs, questions = NetworkInputs(ResNet().size_px), [examples(drawn, task)[0].question]
    inputs.load(questions)
    batch = inputs.batch(questions)
    assert batch.shape[1:] == shape and torch.equal(batch, inputs.batch(questions))
    assert batch[0, :3, 0, 0].tolist() == pytest.approx([(1 - 0.485) / 0.229, (1 - 0.456) / 0.224, (1 - 0.406) / 0.225])


def test_the_optimiser_is_appendix_gs(drawn):
    taught = examples(drawn, "merge-binary")
    own = trainer(torchvision.models.resnet50(), [*taught[::2], taught[1], taught[3]])
    head, backbone = own.optimizer.param_groups
    assert isinstance(own.optimizer, torch.optim.AdamW) and len(head["params"]) == 2
    assert [(group["lr"], group["weight_decay"]) for group in (head, backbone)] == [(1e-4, 1e-4), (1e-5, 1e-4)]
    assert (own.scheduler.factor, own.scheduler.patience) == (0.5, 5)
    assert own.loss.weight.tolist() == [10 / (2 * 2), 10 / (2 * 8)]
    assert own.draw_weights[:8].sum() == own.draw_weights[8:].sum()
    assert (own.batch_size, trainer(own.network, examples(drawn, "segment-type")).batch_size) == (4, 16)
    assert (ResNet().epochs, ResNet().weights, fine_tuning.appendix_g.SEED) == (50, "timm/resnet50.tv_in1k", 42)


def test_a_widened_first_convolution_keeps_its_filters():
    network, picture = torchvision.models.resnet50(), torch.rand(1, 3, 16, 16)
    before = network.conv1(picture)
    assert torch.allclose(adapted(network, 6, 2).conv1(picture.repeat(1, 2, 1, 1)), before, atol=1e-5)


def test_a_pickle_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="pickle"):
        pretrained("weights.pth", tmp_path)


def test_fine_tuning_the_real_network_lowers_the_loss(drawn, download):
    torch.manual_seed(0)
    taught = examples(drawn, "merge-binary")[:4]
    own = trainer(pretrained(str(download("timm/resnet50.a1_in1k")), drawn), taught)
    before = own.network.conv1.weight.clone()
    losses = [float(own.step(taught)) for _ in range(8)]
    assert losses[-1] < 0.9 * losses[0] and not torch.equal(before, own.network.conv1.weight)


def test_a_checkpoint_resumes_on_the_other_kind_of_device(drawn, tmp_path):
    """A GPU's scaler is switched on. So can a CPU's be."""
    taught, path = examples(drawn, "merge-binary")[:4], tmp_path / "checkpoint"
    on_cpu, on_gpu = (trainer(torchvision.models.resnet18(), taught) for _ in range(2))
    on_gpu._scaler = torch.amp.GradScaler("cpu")
    for epoch, (before, after) in enumerate([(on_cpu, on_gpu), (on_gpu, on_cpu)], 1):
        before.run_epoch()
        before.save(path)
        after.resume(path)
        assert after.epoch == epoch and torch.equal(after.network.fc.weight, before.network.fc.weight)


def test_training_resumes_from_its_last_epoch_and_logs_its_curves(lab, monkeypatch):
    save_file(torchvision.models.resnet50().state_dict(), lab / "random.safetensors")
    study = tiny(lab, solver("resnet", weights="random.safetensors", epochs=3, size_px=64, tasks=["segment-type"]))
    run_epoch = Trainer.run_epoch

    def run(stop_at=None):
        monkeypatch.setattr(Trainer, "run_epoch", lambda own: 1 / 0 if own.epoch == stop_at else run_epoch(own))
        cli("reproduce", study, "--out", lab)
        (curves,) = lab.rglob("curves.csv")
        found = [(row["epoch"], row["train_loss"]) for row in rows(curves)]
        curves.unlink(), (lab / "work/tiny/replies.sqlite").unlink()
        return found, scores(lab)

    unbroken = run()
    with pytest.raises(ZeroDivisionError):
        run(stop_at=2)
    assert run() == unbroken and len(unbroken[0]) == 3 and np.isfinite(float(unbroken[0][-1][1]))
