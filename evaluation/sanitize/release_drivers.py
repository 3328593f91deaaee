"""Ordinary uses of published libraries, through their public API: `python release_drivers.py NAME`."""

import sys
import tempfile

import torch
from torch import nn


def train(model, optimizer):
    for _ in range(3):
        model(torch.randn(16, 64, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def layers():
    return nn.Sequential(*(nn.Linear(64, 64) for _ in range(4)))


def join_group():
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)


def timm_loader():
    from timm.data.loader import PrefetchLoader

    batches = [(torch.zeros(8, 3, 32, 32, dtype=torch.uint8).pin_memory(), torch.zeros(8).pin_memory())] * 8
    for images, labels in PrefetchLoader(batches):
        images.mean() + labels.mean()


def timm_naflex():
    from timm.data.naflex_loader import NaFlexPrefetchLoader

    patches, labels = torch.zeros(8, 16, 48).pin_memory(), torch.zeros(8).pin_memory()
    for inputs, targets in NaFlexPrefetchLoader(({"patches": patches}, labels) for _ in range(8)):
        inputs["patches"].mean() + targets.mean()


def torchao_offload():
    from torchao.prototype.low_bit_optim import CPUOffloadOptimizer

    model = layers().cuda()
    train(model, CPUOffloadOptimizer(model.parameters(), torch.optim.AdamW))


def megatron_optimizer():
    from megatron.core.optimizer.cpu_offloading import HybridDeviceOptimizer

    model, adam = layers().cuda(), torch.optim.AdamW
    options = {"offload_fraction": 1.0, "cpu_optimizer_cls": adam, "gpu_optimizer_cls": adam, "lr": 1e-3}
    train(model, HybridDeviceOptimizer(list(model.parameters()), **options))


def copy_locally(service):
    source, target = torch.randn(1024, device="cuda"), torch.zeros(1024, device="cuda")
    if hasattr(service, "submit_send_with_id"):
        service.submit_send_with_id(0, source, 0)
        service.submit_recv_with_id(0, target, 0)
    else:
        service.submit_send(source, 0, task_id=0)
        service.submit_recv(target, 0, task_id=0)
    service.run()
    target.sum().item()


def megatron_nccl_copy():
    from megatron.core.resharding.copy_services.nccl_copy_service import NCCLCopyService

    join_group()
    copy_locally(NCCLCopyService())


def megatron_gloo_copy():
    from megatron.core.resharding.copy_services.gloo_copy_service import GlooCopyService

    join_group()
    copy_locally(GlooCopyService())


@torch.no_grad()
def offload_groups(**options):
    from diffusers.hooks import apply_group_offloading

    model = layers()
    apply_group_offloading(model, torch.device("cuda"), offload_type="leaf_level", use_stream=True, **options)
    for _ in range(3):
        model(torch.randn(16, 64, device="cuda"))


def diffusers_prefetch():
    offload_groups()


def diffusers_record_stream():
    offload_groups(record_stream=True)


def diffusers_disk():
    with tempfile.TemporaryDirectory() as folder:
        offload_groups(offload_to_disk_path=folder)


def offload_activations(forward):
    from accelerate import PartialState
    from trl.models import get_act_offloading_ctx_manager

    PartialState()
    model = layers().cuda()
    context = get_act_offloading_ctx_manager(model, warn_if_no_head=False)
    for _ in range(2):
        with context:
            loss = forward(model, torch.randn(64, 64, device="cuda")).sum()
        loss.backward()


def trl_side_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        offload_activations(lambda model, batch: model(batch))


def trl_strided():
    def forward(model, hidden):
        for layer in model:
            hidden = layer(hidden).t().sin() + 1
        return hidden

    offload_activations(forward)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    torch.cuda.synchronize()
