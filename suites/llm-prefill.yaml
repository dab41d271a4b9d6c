# TN is a linear layer: m is its output features, n the tokens, k its input features.
# Llama 3 8B: hidden 4096, FFN 14336, 32 query and 8 KV heads of 128. 70B: 8192, 28672, 64 and 8 heads.
description: Projections of dense 8B and 70B decoders over a prompt
defaults: {dtype: [bf16, f16], trans: TN, n: [512, 2048, 3001, 8192]}
cases:
  - {name: 8b-qkv, m: 6144, k: 4096}
  - {name: 8b-attention-out, m: 4096, k: 4096}
  - {name: 8b-gate-up, m: 28672, k: 4096}
  - {name: 8b-down, m: 4096, k: 14336}
  - {name: 70b-qkv, m: 10240, k: 8192}
  - {name: 70b-attention-out, m: 8192, k: 8192}
  - {name: 70b-gate-up, m: 57344, k: 8192}
  - {name: 70b-down, m: 8192, k: 28672}
  - {name: 70b-tp8-qkv, m: 1280, k: 8192}
  - {name: 70b-tp8-attention-out, m: 8192, k: 1024}
  - {name: 70b-tp8-gate-up, m: 7168, k: 8192}
  - {name: 70b-tp8-down, m: 8192, k: 3584}
