"""A script that fails unless the Triton kernels match Numba's sums and gradients.

Without a GPU they run in Triton's interpreter, on the small shapes only.
"""

import importlib
import math
import os

import torch

from catalog.model import prefixes_cpu
from catalog.model.posterior import LogPrefixSums

SMALL_SHAPES = [(1, 1), (1, 5), (6, 1), (9, 13), (3, 128)]
LARGE_SHAPES = [(129, 129), (500, 200), (1022, 1022), (40, 3000)]

has_gpu = torch.cuda.is_available()
os.environ["TRITON_INTERPRET"] = "0" if has_gpu else "1"
prefixes_gpu = importlib.import_module("catalog.model.prefixes_gpu")
torch.manual_seed(0)
for n, m in SMALL_SHAPES + LARGE_SHAPES if has_gpu else SMALL_SHAPES:
    score = torch.randn(3, n, m) - 1
    gaps_a = -torch.rand(3, n, 2)
    gaps_b = -torch.rand(3, m, 2)
    # Pair 0 has sums that need row scaling. Pair 1 is padded at the end, and pair 2 at the start.
    score[0] += 25 * torch.eye(n, m)
    score[1, n // 2 + 1 :] = score[1, :, m // 2 + 1 :] = score[2, : n // 2] = score[2, :, : m // 2] = -math.inf
    grad_output = torch.rand(3, n, m) * score.isfinite()
    results = []
    for backend, device in ((prefixes_cpu, "cpu"), (prefixes_gpu, "cuda" if has_gpu else "cpu")):
        inputs = [tensor.to(device).detach().requires_grad_() for tensor in (score, gaps_a, gaps_b)]
        sums = LogPrefixSums.apply(backend, *inputs)
        gradients = torch.autograd.grad(sums, inputs, grad_output.to(device))
        results.append([tensor.cpu() for tensor in (sums, *gradients)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
