# Llama 3.2 1B: hidden 2048, FFN 8192. Qwen2.5 7B: hidden 3584, FFN 18944, biased QKV. Llama 3 8B.
description: Prefill and decode of the decoders that fit a Radeon
defaults: {dtype: [f16, bf16], trans: TN, n: [1, 8, 512, 2048]}
cases:
  - {name: 1b-qkv, m: 3072, k: 2048}
  - {name: 1b-gate-up, m: 16384, k: 2048}
  - {name: 1b-down, m: 2048, k: 8192}
  - {name: 7b-qkv, m: 4608, k: 3584, bias: true}
  - {name: 7b-down, m: 3584, k: 18944}
  - {name: 8b-qkv, m: 6144, k: 4096}
  - {name: 8b-gate-up, m: 28672, k: 4096}
  - {name: 8b-down, m: 4096, k: 14336}
