"""Self-attention for bfloat16 on a CPU, where PyTorch's fused kernel gains nothing over float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional

QUERIES_AT_ONCE = 256  # so that their weights stay in the processor's cache


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scaling: float,
    **_: object,
) -> tuple[Tensor, None]:
    """An attention function for transformers, for inference only.

    From (batch, heads, tokens, channels) to (batch, tokens, heads, channels).
    """
    if query.dtype != torch.bfloat16 or not query.is_cpu or mask is not None:
        mixed = functional.scaled_dot_product_attention(query, key, value, mask, scale=scaling)
        return mixed.transpose(1, 2).contiguous(), None
    queries, keys, values = (each.flatten(0, 1) for each in (query * scaling, key.mT, value))
    heads = [
        torch.cat([(block @ k).softmax(-1) @ v for block in q.split(QUERIES_AT_ONCE)])
        for q, k, v in zip(queries, keys.contiguous(), values.contiguous(), strict=True)
    ]
    return torch.stack(heads).view(query.shape).transpose(1, 2).contiguous(), None
