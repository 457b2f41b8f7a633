"""VideoSaliency on clips that are made of photographs."""

import pickle
import weakref
from itertools import cycle, islice

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn import functional as F
from torchvision.models.optical_flow import raft_small
from torchvision.transforms.functional import to_pil_image

import torchsal
from tests.pictures import noisy, photograph, photographs
from torchsal import VideoSaliency
from torchsal.detectors.features import Backbone
from torchsal.detectors.video.closeup import look_closer
from torchsal.detectors.video.cuts import split_shots
from torchsal.detectors.video.shot import follow

HEIGHT, WIDTH = 90, 160


def pan(length, speed, ground="coffee"):
    wide = photograph(ground, HEIGHT, WIDTH + speed * length)
    return torch.stack([wide[..., speed * t : speed * t + WIDTH] for t in range(length)])


def walk(places, speed=0):
    """A patch at these places before a ground that pans, and its masks."""
    frames = pan(len(places), speed)
    masks = torch.zeros_like(frames[:, :1], dtype=torch.bool)
    for frame, mask, left in zip(frames, masks, places, strict=True):
        frame[:, 30:66, left : left + 30] = photograph("chelsea", 36, 30)
        mask[:, 30:66, left : left + 30] = True
    return frames, masks


def overlap(maps, masks):
    found = maps.cpu() > 0.5
    return (found & masks).sum() / (found | masks).sum()


def lengths(*clips):
    return [len(list(shot)) for shot in split_shots(frame for clip in clips for frame in clip)]


@pytest.mark.parametrize("repeats", [1, 2])
def test_what_moves_is_found_where_the_still_detector_misses_it(repeats, device):
    frames, masks = (x.repeat_interleave(repeats, 0) for x in walk(range(20, 28, 2), speed=1))
    maps = VideoSaliency()(frames.to(device))
    assert maps.device.type == device.type
    assert overlap(maps, masks) > 0.7
    assert overlap(torchsal.create("object")(frames[:2]), masks[:2]) < 0.3


def test_features_take_part(tiny_dino, device):
    frames, masks = walk([20, 22, 24])
    maps = VideoSaliency("object-dino")(frames.to(device))
    assert overlap(maps, masks) > 0.6


def test_a_closer_look_mends_an_outline_but_keeps_to_its_figure(device):
    images, maps = pan(2, 0), torch.zeros(3, 1, 240, 240)
    images[..., 36:54, 96:112] = torch.tensor([0.1, 0.3, 0.9]).view(3, 1, 1)
    maps[0, :, 96:144, 144:168] = maps[1, :, 99:149, 146:171] = maps[2, :, 76:90, 130:138] = 1
    truth, rough = maps[0] > 0.5, maps[1:]
    boxes = torch.tensor([[0.3, 0.7], [0.52, 0.78]]).repeat(2, 1, 1)
    inputs = (x.to(device) for x in (rough, boxes, images, torch.zeros(2, 2, 4, 4)))
    near, elsewhere = look_closer(*inputs, Backbone(nn.AdaptiveAvgPool2d(20)))
    assert overlap(near, truth) > 0.85 > 0.75 > overlap(rough[0], truth)
    assert torch.equal(elsewhere.cpu(), rough[1])


def test_gaze_turns_to_what_moves(device):
    frames, masks = walk([20, 22, 24])
    video = VideoSaliency("gaze")
    moving, still = (model(frames.to(device)).cpu() for model in (video, video.detector))
    assert moving[masks].sum() / moving.sum() > 2 * still[masks].sum() / still.sum()


def test_a_subject_that_pauses_keeps_the_map():
    frames, masks = walk([*range(20, 34, 2), *[34] * 13])
    assert overlap(VideoSaliency()(noisy(frames, 0.01))[-1], masks[-1]) > 0.7


@pytest.mark.parametrize(("name", "length"), [("object", 1), ("object", 7), ("gaze", 2)])
def test_a_still_clip_gives_the_still_map(name, length, device):
    image = photograph().to(device)
    maps = VideoSaliency(name)(image.expand(length, -1, -1, -1))
    expected = torchsal.create(name)(image).expand_as(maps)
    torch.testing.assert_close(maps, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("frames", [noisy(pan(6, 0), 0.03), pan(6, 2)], ids=["noise", "pan"])
def test_a_nearly_still_clip_gives_nearly_the_still_map(frames):
    video = VideoSaliency()
    assert (video(frames) - video.detector(frames)).abs().mean() < 0.04


def test_maps_are_steadier_than_the_still_detectors():
    frames, video = noisy(pan(6, 0), 0.03), VideoSaliency()
    steady, alone = (model(frames).diff(dim=0).abs().mean() for model in (video, video.detector))
    assert steady < alone / 3


def test_nothing_carries_over_a_cut(device):
    shots = walk([20, 22, 24])[0].to(device), pan(2, 1, "astronaut").to(device)
    video = VideoSaliency()
    assert torch.equal(video(torch.cat(shots)), torch.cat([video(shot) for shot in shots]))


def test_cuts_are_found_however_short_the_shots():
    black = torch.zeros(5, 3, HEIGHT, WIDTH)
    assert lengths(pan(5, 1), pan(1, 0, "rocket"), pan(4, 30, "astronaut"), black) == [5, 1, 4, 5]
    assert lengths(photographs()) == [1] * 4
    assert lengths(pan(2, 0), pan(3, 0)[..., 1:]) == [2, 3]


def test_flashes_fades_and_fast_pans_are_not_cuts():
    flashed = pan(10, 1)
    flashed[3:6] = 1
    fading = pan(10, 1) * torch.linspace(1, 0.1, 10).view(-1, 1, 1, 1)
    for clip in flashed, fading, pan(10, 30):
        assert lengths(clip) == [10]


def test_a_stream_gives_the_clips_maps_in_time_from_a_reused_buffer():
    frames, video, read = walk(range(20, 37))[0], VideoSaliency(), []

    def camera():
        buffer = torch.empty_like(frames[0])
        for frame in frames:
            read.append(frame)
            yield buffer.copy_(frame)

    maps, counts = zip(*((saliency, len(read)) for saliency in video.stream(camera())), strict=True)
    assert torch.equal(torch.stack(maps), video(frames))
    assert max(count - place for place, count in enumerate(counts, 1)) == video.delay


def test_a_stream_lets_go_of_its_frames(monkeypatch):
    video, alive = VideoSaliency("center"), weakref.WeakSet()
    accept = video._accept
    monkeypatch.setattr(video, "_accept", lambda x: alive.add(frame := accept(x)) or frame)
    for _ in islice(video.stream(cycle(pan(1, 0))), 13):
        assert len(alive) <= video.delay + 3


def test_every_form_of_a_clip_gives_its_maps():
    frames = (255 * walk([20, 22])[0]).round().byte()
    expected = VideoSaliency()(frames)
    normalized = pickle.loads(pickle.dumps(VideoSaliency(torchsal.create("object", mean=0.5))))
    pictures = torch.stack(list(VideoSaliency().stream(map(to_pil_image, frames))))
    for maps in pictures, normalized((frames / 255 - 0.5).requires_grad_()):
        assert (maps - expected).abs().mean() < 0.002


@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (2, 1, 1, 1), (2, 3, 2, 500)])
def test_odd_clips_have_maps(shape):
    maps = VideoSaliency()(noisy(torch.zeros(shape)))
    assert maps.shape == (shape[0], 1, *shape[2:])
    assert ((maps >= 0) & (maps <= 1)).all()


def test_a_list_of_frames_gives_a_list_of_maps():
    frames, video = photographs(40, 48)[:1].expand(2, -1, -1, -1), torchsal.VideoSaliency()
    torch.testing.assert_close(video(list(frames)), list(video(frames)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["object", "gaze"])
def test_a_shot_on_cuda_mixes_no_devices_and_reads_no_values(name):
    detector = torchsal.create(name)
    with FakeTensorMode(allow_non_fake_inputs=True):
        frames = (torch.empty(3, 40, 48, device="cuda") for _ in range(2))
        maps = list(follow(frames, detector, None))
    assert [(x.device.type, x.shape) for x in maps] == [("cuda", (1, 40, 48))] * 2


def test_a_plain_module_is_a_detector():
    frames = pan(1, 0)
    expected = torchsal.functional.stretch(frames.amax(1, keepdim=True))
    torch.testing.assert_close(VideoSaliency(nn.MaxPool3d((3, 1, 1)))(frames), expected)


def test_another_flow_is_used(device):
    frames, masks = walk([20, 22, 24])

    def flow(firsts, seconds):
        steps = F.interpolate(masks.float().repeat(2, 1, 1, 1), firsts.shape[-2:])
        steps[3:] *= -1
        return torch.cat([steps * 2 * firsts.shape[-1] / WIDTH, 0 * steps], 1).to(firsts)

    assert overlap(VideoSaliency(flow=flow)(frames.to(device)), masks) > 0.7
    blind = VideoSaliency(flow=lambda firsts, seconds: 0 * firsts[:, :2])
    assert overlap(blind(frames.to(device)), masks) < 0.3


def test_raft_is_taken_as_it_comes(device, monkeypatch):
    monkeypatch.setattr("torchsal.detectors.video.motion.CELLS", 16)
    raft, ranges = raft_small(), []
    raft.register_forward_pre_hook(lambda _, images: ranges.append(images[0].aminmax()))
    frames = pan(1, 0).to(device)
    assert VideoSaliency(flow=raft)(frames).isfinite().all()
    assert -1 <= ranges[0].min < -0.8 < 0.8 < ranges[0].max <= 1.001
    assert raft.training


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"a clip of shape \(T, 3, H, W\), got \(3, 90, 160\)"):
        VideoSaliency()(pan(1, 0)[0])
    with pytest.raises(ValueError, match=r"frames of shape \(3, H, W\)"):
        next(VideoSaliency().stream([pan(1, 0)]))
    with pytest.raises(ValueError, match="divide by 255"):
        VideoSaliency()(255 * pan(1, 0))
    with pytest.raises(TypeError, match="flow must be a module, a function or None"):
        VideoSaliency(flow="raft")
    with pytest.raises(ValueError, match=r"flow must return \(2, 2, "):
        VideoSaliency(flow=torch.sub)(pan(1, 0))
