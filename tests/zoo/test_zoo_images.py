"""Classification, segmentation and optical flow, with random weights."""

import pytest
import timm
import torch
import torchvision
from archive_files import saved
from saved_code import load_in_torch
from zoo_harness import check_model, enliven

pytestmark = pytest.mark.slow

# The smallest member of each family.
TORCHVISION = {
    "alexnet": {},
    "convnext_tiny": {},
    "densenet121": {},
    "efficientnet_b0": {},
    "efficientnet_v2_s": {},
    "googlenet": {"init_weights": False, "aux_logits": False},
    "inception_v3": {"init_weights": False, "aux_logits": False},
    "maxvit_t": {},
    "mnasnet0_5": {},
    "mobilenet_v2": {},
    "mobilenet_v3_small": {},
    "regnet_y_400mf": {},
    "resnet18": {},
    "resnext50_32x4d": {},
    "shufflenet_v2_x0_5": {},
    "squeezenet1_1": {},
    "swin_t": {},
    "swin_v2_t": {},
    "vgg11_bn": {},
    "vit_b_32": {},
    "wide_resnet50_2": {},
    "deeplabv3_mobilenet_v3_large": {"weights_backbone": None},
    "fcn_resnet50": {"weights_backbone": None},
    "lraspp_mobilenet_v3_large": {"weights_backbone": None},
}
TIMM = [
    "convnextv2_atto",
    "eca_nfnet_l0",
    "efficientformerv2_s0",
    "eva02_tiny_patch14_224",
    "ghostnet_050",
    "levit_128s",
    "mixer_s32_224",
    "mobilenetv4_conv_small",
    "mobilevit_xxs",
    "poolformer_s12",
    "resnest14d",
    "resnetv2_50x1_bit",
    "swin_tiny_patch4_window7_224",
    "tf_efficientnet_lite0",
    "vit_tiny_patch16_224",
    "xcit_nano_12_p16_224",
]
ONE_SIZE_ONLY = ("maxvit", "vit", "efficientformer", "eva02", "levit", "mixer", "swin_tiny")


def images(name):
    second = (2, 3, 224, 224) if name.startswith(ONE_SIZE_ONLY) else (2, 3, 96, 128)
    return (torch.randn(1, 3, 224, 224),), (torch.randn(second),)


def script_classifier(model):
    return torch.jit.script(enliven(model, torch.randn(2, 3, 224, 224)))


@pytest.mark.parametrize("name", TORCHVISION)
def test_torchvision(name):
    model = torchvision.models.get_model(name, **TORCHVISION[name])
    check_model(name, script_classifier(model), *images(name))


@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_saved_and_loaded(name):
    scripted = script_classifier(torchvision.models.get_model(name))
    calls = [(torch.randn(batch, 3, side, side),) for batch in (1, 3) for side in (64, 97)]
    check_model(None, scripted, *calls, route="saved")
    check_model(None, load_in_torch(saved(scripted)), *calls, route="live")


@pytest.mark.parametrize("name", TIMM)
def test_timm(name):
    check_model(f"timm {name}", script_classifier(timm.create_model(name)), *images(name))


def test_raft():
    calls = [
        (torch.randn(1, 3, 128, width), torch.randn(1, 3, 128, width), 3) for width in (160, 128)
    ]
    model = enliven(torchvision.models.optical_flow.raft_small(), *calls[0])
    check_model("raft_small, 3 updates", torch.jit.script(model), *calls)


def test_preprocessing():
    transforms = torchvision.transforms
    steps = torch.nn.Sequential(
        transforms.ConvertImageDtype(torch.float32),
        transforms.Resize([256]),
        transforms.CenterCrop(224),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    )
    calls = [
        (torch.randint(256, shape, dtype=torch.uint8),)
        for shape in ((3, 480, 640), (2, 3, 200, 150))
    ]
    check_model("Resize, CenterCrop, Normalize", torch.jit.script(steps), *calls)
