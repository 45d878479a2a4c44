"""Which weights are loaded, and on what device. The GPUs and their driver are simulated."""

import os
import sys

import pytest
import timm
import torch

from askbox.core.environment import Environment
from askbox.core.errors import AskboxError
from askbox.detector.backbones import gpu, hub
from askbox.detector.backbones.attention import attend
from askbox.detector.backbones.detr import DetrProposer
from askbox.detector.backbones.resnet import ResnetEncoder

CARD = "print('Tesla P40, 470.82')"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update it."
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nMore advice."


def test_every_default_network_is_pinned():
    fields = [f"askbox_{role}" for role in ("encoder", "fine_encoder", "proposer", "segmenter")]
    defaults = {Environment.model_fields[name].default for name in fields}
    assert defaults == set(hub.REVISIONS)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("tokens", [1, 300])
def test_attention_in_blocks_equals_pytorchs(dtype, tokens):
    inputs = torch.randn(3, 2, 3, tokens, 8, generator=torch.Generator().manual_seed(0)).to(dtype)
    expected = torch.nn.functional.scaled_dot_product_attention(*inputs.float(), scale=0.3)
    found, _ = attend(None, *inputs, None, scaling=0.3)
    assert torch.allclose(found.float().transpose(1, 2), expected, atol=0.03)


def test_another_kind_of_network_is_refused_as_the_fine_encoder(networks):
    with pytest.raises(AskboxError, match="not one of timm's ResNet-18s"):
        _ = ResnetEncoder(networks.encoder.name).network


def test_the_proposer_asks_for_its_pinned_weights_and_no_second_backbone(monkeypatch):
    from transformers import AutoModelForObjectDetection as Model

    name, calls = Environment().askbox_proposer, []

    def record(function, option):
        return lambda *a, **k: calls.append(k[option]) or function(*a, **k)

    monkeypatch.setattr(Model, "from_pretrained", record(Model.from_pretrained, "revision"))
    monkeypatch.setattr(timm, "create_model", record(timm.create_model, "pretrained"))
    _ = DetrProposer(name).network
    assert calls == ["main" if os.environ.get("ASKBOX_PROPOSER") else hub.REVISIONS[name], False]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def set_up(driver_tool, error=None, is_built=True):
        def ones(*_, **__):
            if error:
                raise RuntimeError(error)
            return torch.zeros(1)

        query = (sys.executable, "-c", driver_tool) if driver_tool else (tmp_path / "missing",)
        monkeypatch.setattr(gpu, "QUERY", query)
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
        monkeypatch.setattr(
            torch.cuda, "is_available", lambda: is_built and error in (None, OLD_CARD)
        )

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gpu.cuda_fault.cache_clear()
    yield set_up
    gpu.cuda_fault.cache_clear()


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        ((CARD, OLD_DRIVER), r"P40 \(driver 470.82\).*too old \(found version 11040\)\. Install"),
        ((CARD, OLD_CARD), r"no kernel image .* device\. Install"),
        ((CARD, None, False), "for the CPU only"),
        (("exit('Driver/library version mismatch')", "Error 804"), "version mismatch"),
    ],
)
def test_an_unusable_gpu_is_named_and_the_cpu_is_used(machine, setup, cause, monkeypatch):
    machine(*setup)
    assert hub.device().type == "cpu"
    with pytest.raises(AskboxError, match=cause):
        gpu.check_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "turned off" in gpu.check_gpu()


@pytest.mark.parametrize("driver_tool", [None, "exit('No devices were found')"])
def test_having_no_gpu_is_no_fault(machine, driver_tool):
    machine(driver_tool, "Found no NVIDIA driver on your system.")
    assert gpu.check_gpu() == "no NVIDIA GPU was found"


def test_a_working_gpu_is_used(machine):
    machine(CARD)
    assert (hub.device().type, gpu.check_gpu()) == ("cuda", "Tesla P40 (driver 470.82) is in use")
