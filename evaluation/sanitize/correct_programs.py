"""Correct programs that use streams through torch and common libraries: `python correct_programs.py NAME`.

Each prints a digest of its results, bit for bit.
"""

import hashlib
import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def layers():
    return nn.Sequential(*(nn.Sequential(nn.Linear(256, 256), nn.ReLU()) for _ in range(4))).cuda()


def batches():
    return [torch.randn(32, 256, device="cuda") for _ in range(6)]


def train(model, inputs):
    optimizer, losses = torch.optim.AdamW(model.parameters()), []
    for batch in inputs:
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach().clone())
    return losses


def join_group():
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)


def pinned_loader():
    loader = DataLoader(TensorDataset(torch.randn(512, 256)), batch_size=32, pin_memory=True, num_workers=2)
    return train(layers(), (rows.cuda(non_blocking=True) for (rows,) in loader))


def ddp():
    join_group()
    return train(nn.parallel.DistributedDataParallel(layers(), bucket_cap_mb=0.3), batches())


def ddp_compressed():
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    join_group()
    model = nn.parallel.DistributedDataParallel(layers(), bucket_cap_mb=0.3)
    model.register_comm_hook(None, fp16_compress_hook)
    return train(model, batches())


def fsdp2(**options):
    from torch.distributed.fsdp import fully_shard

    join_group()
    model = layers()
    for module in (*model, model):
        fully_shard(module, **options)
    return train(model, batches())


def fsdp2_offloaded():
    from torch.distributed.fsdp import CPUOffloadPolicy

    return fsdp2(offload_policy=CPUOffloadPolicy())


def timm_prefetcher():
    from timm.data.loader import PrefetchLoader

    images = torch.randint(0, 255, (256, 4, 8, 8), dtype=torch.uint8)
    loader = DataLoader(TensorDataset(images, torch.zeros(256)), batch_size=32, pin_memory=True)
    prefetcher = PrefetchLoader(loader, mean=(0.5,) * 4, std=(0.2,) * 4, channels=4)
    return train(layers(), (batch.flatten(1) for batch, _ in prefetcher))


def generate():
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2)).cuda().eval()
    prompt = torch.randint(0, 5000, (2, 8), device="cuda")
    return [model.generate(prompt, max_new_tokens=16, do_sample=sample, pad_token_id=0) for sample in (False, True)]


def compiled_with_graphs():
    """The count shows that the graphs were really used."""
    from torch._inductor.cudagraph_trees import get_manager

    losses = train(torch.compile(layers(), mode="reduce-overhead"), batches())
    manager = get_manager(0, create_if_none_exists=False)
    return [*losses, torch.tensor(manager.new_graph_id().id if manager else -1)]


PROGRAMS = [pinned_loader, ddp, ddp_compressed, fsdp2, fsdp2_offloaded, timm_prefetcher, generate, compiled_with_graphs]

if __name__ == "__main__":
    torch.manual_seed(0)
    numbers = [result.tolist() for result in globals()[sys.argv[1]]()]
    print("results:", hashlib.sha256(repr(numbers).encode()).hexdigest()[:16], "ending in", str(numbers[-1])[-20:])
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
