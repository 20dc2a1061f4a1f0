"""A query that is NaN must give NaN, as it does when attention is written out."""

import torch

torch.manual_seed(0)
# With fewer than 16 keys, some releases that pass here lose the NaN too.
query, keys, values = torch.randn(1, 1, 2, 4), torch.randn(1, 1, 32, 4), torch.randn(1, 1, 32, 4)
query[0, 0, 1] = float("nan")

written_out = torch.softmax(query @ keys.transpose(2, 3) / 2, dim=3) @ values
fused = torch.nn.functional.scaled_dot_product_attention(query, keys, values)
assert torch.equal(fused.isnan(), written_out.isnan()), f"attention lost a NaN: {fused[0, 0, 1].tolist()}"
