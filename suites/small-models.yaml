# TN is a linear layer: m is its output features, n the tokens, k its input features.
description: Projections of small transformers (BERT-Tiny, Whisper tiny, GPT-2), light enough for any device
defaults: {dtype: [f16, bf16], trans: TN, bias: true}
cases:
  - {name: bert-tiny-attention, m: 128, n: [128, 512], k: 128}
  - {name: bert-tiny-up, m: 512, n: 128, k: 128, activation: gelu}
  - {name: bert-tiny-down, m: 128, n: 128, k: 512}
  - {name: whisper-tiny-attention, m: 384, n: [1, 5, 64], k: 384}
  - {name: whisper-tiny-up, m: 1536, n: [1, 5], k: 384, activation: gelu}
  - {name: whisper-tiny-down, m: 384, n: [1, 5], k: 1536}
  - {name: gpt2-qkv, m: 2304, n: [1, 8], k: 768, trans: NN}
  - {name: gpt2-down, m: 768, n: [1, 8], k: 3072, trans: NN}
