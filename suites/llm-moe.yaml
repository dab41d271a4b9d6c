# Mixtral 8x7B: hidden 4096, 8 experts of 14336. DeepSeek-V3: hidden 7168, 256 experts of 2048.
# An expert gets whatever tokens the router sends it, so n is ragged.
description: Routers and experts of mixture-of-experts decoders, in decode, prefill and training
defaults: {dtype: bf16, trans: TN}
cases:
  - {name: 8x7b-router, m: 8, n: [1, 64, 4096], k: 4096}
  - {name: 8x7b-expert-up, m: 14336, n: [3, 61, 1021], k: 4096}
  - {name: 8x7b-expert-down, m: 4096, n: [3, 61, 1021], k: 14336}
  - {name: 8x7b-experts-batched, m: 14336, n: [16, 512], k: 4096, batch: 8}
  - {name: 8x7b-expert-input-gradient, m: 4096, n: 2039, k: 14336, trans: NN}
  - {name: 8x7b-expert-weight-gradient, m: 4096, n: 14336, k: 2039, trans: NT}
  - {name: 671b-router, m: 256, n: [1, 16, 4096], k: 7168}
  - {name: 671b-expert-gate-up, m: 4096, n: [1, 13, 251], k: 7168}
  - {name: 671b-expert-down, m: 7168, n: [1, 13, 251], k: 2048}
  - {name: 671b-experts-batched, m: 2048, n: [4, 128], k: 7168, batch: 32}
  - {name: 671b-expert-weight-gradient, m: 7168, n: 2048, k: 251, trans: NT}
