"""torchvision's detectors, and the operators that it adds to PyTorch."""

import itertools

import numpy as np
import pytest
import torch
import torchvision
from comparison import assert_expression, to_numpy
from zoo_harness import both_programs, enliven, record_times, reference

import tvmlite

pytestmark = pytest.mark.slow

SIZES = {"min_size": 192, "max_size": 256}
TWO_STAGES = {
    **SIZES,
    "rpn_post_nms_top_n_test": 50,
    "box_detections_per_img": 5,
    "box_score_thresh": 0.0,
}
DETECTORS = {
    "ssdlite320_mobilenet_v3_large": {"detections_per_img": 10},
    "fasterrcnn_mobilenet_v3_large_320_fpn": TWO_STAGES,
    "maskrcnn_resnet50_fpn": TWO_STAGES,
    "keypointrcnn_resnet50_fpn": TWO_STAGES,
    "retinanet_resnet50_fpn": {**SIZES, "score_thresh": 0.0, "detections_per_img": 10},
    "fcos_resnet50_fpn": {**SIZES, "score_thresh": 0.0, "detections_per_img": 10},
}


@pytest.mark.parametrize("name", DETECTORS)
def test_detectors(name):
    model = torchvision.models.get_model(
        name, weights_backbone=None, num_classes=5, **DETECTORS[name]
    )
    for block in model.modules():
        # At full strength, sixteen random residual blocks blow rounding errors up.
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            torch.nn.init.constant_(block.bn3.weight, 0.25)
    scripted = torch.jit.script(enliven(model, [torch.rand(3, 200, 240) for _ in range(2)]))
    compiled, scripted = both_programs(scripted)
    calls = [([torch.rand(3, 200, 240)],), ([torch.rand(3, 150, 120), torch.rand(3, 130, 140)],)]
    for args in calls:
        for got, want in zip(
            compiled(*to_numpy(args))[1], to_numpy(reference(scripted, *args)[1]), strict=True
        ):
            assert list(got) == list(want) and len(want["boxes"]) > 1
            for key in want:
                assert got[key].dtype == want[key].dtype
                np.testing.assert_allclose(
                    got[key], want[key], atol=1e-3 * np.abs(want[key]).max(), err_msg=key
                )
    record_times(name, compiled, scripted, calls[0])


def boxes(count, dtype):
    corners = torch.rand(count, 2, dtype=dtype) * 24 - 4
    return torch.cat([corners, corners + torch.rand(count, 2, dtype=dtype) * 16], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms(dtype):
    source = "torch.ops.torchvision.nms(b, s, t)"
    for count, threshold in itertools.product([0, 1, 400], [0.0, 0.25, 0.7]):
        scores = torch.rand(count, dtype=dtype).round(decimals=1)
        for b in boxes(count, dtype), boxes(count, dtype).round().t().contiguous().t():
            assert_expression(source, b=b, s=scores, t=threshold)
    assert_expression(source, b=boxes(3, dtype), s=torch.rand(2, dtype=dtype), t=0.5, raises=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_roi_align(dtype):
    source = "torch.ops.torchvision.roi_align(x, r, 0.5, 3, 2, samples, aligned)"
    x = torch.randn(2, 43, 9, 11, dtype=dtype)
    for count, samples, aligned in itertools.product([0, 20], [-1, 2, 5], [False, True]):
        regions = torch.cat([torch.randint(2, (count, 1)), boxes(count, dtype)], 1)
        assert_expression(source, x=x, r=regions, samples=samples, aligned=aligned)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "call",
    [
        "roi_pool(x, r, scale, 3, 2)",
        "ps_roi_pool(x, r, scale, 3, 2)",
        "ps_roi_align(x, r, scale, 3, 2, 2)",
        "ps_roi_align(x, r, scale, 3, 2, -1)",
    ],
)
def test_other_regions_of_interest(call, dtype):
    x = torch.randn(2, 54, 9, 11, dtype=dtype)
    odd = torch.tensor([[3, 3, 3, 3], [9, 9, 2, 2], [40, 40, 50, 50], [1, 1, 5, 9]], dtype=dtype)
    for corners, scale in itertools.product([boxes(0, dtype), boxes(30, dtype), odd], [0.5, 1.0]):
        regions = torch.cat([torch.randint(2, (len(corners), 1)), corners], 1)
        assert_expression(f"torch.ops.torchvision.{call}", x=x, r=regions, scale=scale)


def test_rotated_boxes():
    a = torch.rand(40, 5, dtype=torch.float64) * torch.tensor([9, 9, 8, 8, 720])
    a[:3] = torch.tensor([[1, 1, 4, 2, 0], [1, 1, 2, 4, 90], [1, 1, 0, 0, 0]])
    for b in a, a[:0], a[5:] - 0.01:
        assert_expression("torch.ops.torchvision.box_iou_rotated(a, b)", a=a, b=b)


def test_roi_align_checks_the_image_number():
    align = torch.jit.script(torchvision.ops.RoIAlign(2, 1.0, 2))
    with pytest.raises(tvmlite.ExecutionError, match="not in the batch"):
        tvmlite.compile(align)(torch.zeros(1, 1, 4, 4), torch.tensor([[1.0, 0, 0, 2, 2]]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_deform_conv2d(dtype):
    source = "torch.ops.torchvision.deform_conv2d(x, w, o, m, b, 2, 1, 1, 0, 1, 2, g, og, masked)"
    for batch, groups, offset_groups, masked in itertools.product(
        [0, 2], [1, 2], [1, 3], [False, True]
    ):
        shapes = {
            "x": (batch, 6, 7, 8),
            "w": (4, 6 // groups, 3, 2),
            "o": (batch, 12 * offset_groups, 4, 6),
            "m": (batch, 6 * offset_groups, 4, 6),
            "b": (4,),
        }
        tensors = {name: torch.randn(shape, dtype=dtype) for name, shape in shapes.items()}
        assert_expression(source, **tensors, g=groups, og=offset_groups, masked=masked)
