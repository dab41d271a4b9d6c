# The models of llm-prefill, a few tokens at a time: bound by memory, and served by other kernels.
description: Projections of dense 8B and 70B decoders, one token per sequence
defaults: {dtype: [bf16, f16], trans: TN, n: [1, 7, 32, 128]}
cases:
  - {name: 8b-qkv, m: 6144, k: 4096}
  - {name: 8b-gate-up, m: 28672, k: 4096}
  - {name: 8b-down, m: 4096, k: 14336}
  - {name: 8b-logits, m: 128256, k: 4096}
  - {name: 70b-qkv, m: 10240, k: 8192}
  - {name: 70b-down, m: 8192, k: 28672}
  - {name: 70b-tp8-qkv, m: 1280, k: 8192}
  - {name: 70b-tp8-attention-out, m: 8192, k: 1024}
  - {name: 70b-tp8-gate-up, m: 7168, k: 8192}
  - {name: 70b-tp8-down, m: 8192, k: 3584}
