import pytest
import torch

from tests.pictures import photograph
from torchsal.detectors.video.motion import camera_motion
from torchsal.ops.flow import optical_flow, places, texture_pyramid, warp

SIDES = torch.tensor([128, 96]).view(2, 1, 1)


@pytest.mark.parametrize(("across", "down"), [(1, 0), (-9, 5)])
def test_a_shift_is_found_in_other_light(across, down, device, backend):
    image = photograph("astronaut", 128, 160)[None].to(device)
    first = image[..., 16:112, 16:144]
    second = 0.7 * image[..., 16 - down : 112 - down, 16 - across : 144 - across] + 0.1
    steps = optical_flow(texture_pyramid(first), texture_pyramid(second)).cpu() * SIDES
    errors = (steps - torch.tensor([across, down]).view(2, 1, 1)).norm(dim=1)
    assert errors[:, 3:-3, 3:-3].mean() < 0.1


def test_warp_fetches_from_where_the_flow_leads(device):
    planes = photograph("coffee", 96, 128)[None, :1].to(device)
    flow = (torch.tensor([3, -2]).view(1, 2, 1, 1) / SIDES).to(device)
    expected = planes[..., :-2, 3:]
    torch.testing.assert_close(warp(planes, flow)[..., 2:, :-3], expected, atol=1e-4, rtol=0)


def test_the_camera_ignores_a_large_subject(device):
    across, down = places(44, 80, torch.zeros(1, device=device)).unbind(2)
    camera = torch.stack([0.02 + 0.03 * across + 0.02 * down**2, 0.03 * down - 0.01 * across])[None]
    flow = camera + 0.03 * ((across.abs() < 0.25) & (down > -0.2))
    assert (camera_motion(flow) - camera).abs().max() < 1e-4
