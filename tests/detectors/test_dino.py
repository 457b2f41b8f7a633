import sys

import pytest
import torch

import torchsal
from tests.pictures import photographs, random
from torchsal.detectors import dino


def test_dino_gives_the_tokens_and_attention_of_transformers(tiny_dino):
    images = photographs(56, 84)[:2]
    grid, attention = dino.Dino("any", tokens=24)(images)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    tiny_dino.set_attn_implementation("eager")
    output = tiny_dino((images - mean) / std, output_attentions=True)
    assert grid.shape == (2, 32, 4, 6)
    torch.testing.assert_close(
        grid.flatten(2).mT, output.last_hidden_state[:, 1:], atol=1e-4, rtol=0
    )
    torch.testing.assert_close(attention.flatten(1), output.attentions[-1][:, :, 0, 1:].mean(1))
    chosen = dino.Dino("any", tokens=24)
    chosen.heads = dino.Heads(-2, slice(1, 2))
    torch.testing.assert_close(chosen(images)[1].flatten(1), output.attentions[-2][:, 1, 0, 1:])


def test_gaze_takes_the_heads_that_are_listed_for_its_kind_of_network(tiny_dino, monkeypatch):
    image = photographs(56, 84)[0]
    usual = torchsal.create("gaze-dino")(image)
    monkeypatch.setitem(dino.GAZE_HEADS, ("dinov2", 32), dino.Heads(-2, slice(0, 1)))
    assert (torchsal.create("gaze-dino")(image) - usual).abs().max() > 0.05


@pytest.mark.parametrize("name", ["object-dino", "gaze-dino"])
def test_without_the_extra_the_error_says_what_to_install(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match='pip install "transformers>=5"'):
        torchsal.create(name, model="not/loaded")


def test_a_folder_loads_only_if_it_holds_dinov2(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    for kind in "dinov2", "vit":
        config = transformers.AutoConfig.for_model(kind, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / kind)
    assert torchsal.create("gaze-dino", model=str(tmp_path / "dinov2"))(random(3, 8, 8)).max() == 1
    with pytest.raises(ValueError, match="must be a DINOv2 checkpoint"):
        torchsal.create("gaze-dino", model=str(tmp_path / "vit"))
