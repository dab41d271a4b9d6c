# Scores are TN keys x queries x head size, and context is NN head size x queries x keys. The batch is heads.
description: Attention as batched GEMMs, for encoders, prefill and decode
defaults: {dtype: [f16, bf16]}
cases:
  - {name: vit-scores, trans: TN, size: [197, 197, 64], batch: [12, 384], alpha: 0.125}
  - {name: vit-context, trans: NN, size: [64, 197, 197], batch: [12, 384]}
  - {name: bert-scores, trans: TN, size: [512, 512, 64], batch: 128, alpha: 0.125}
  - {name: bert-context, trans: NN, size: [64, 512, 512], batch: 128}
  - {name: prefill-scores, trans: TN, size: [2048, 2048, 128], batch: 32}
  - {name: prefill-context, trans: NN, size: [128, 2048, 2048], batch: 32}
  - {name: prefill-key-gradient, trans: NT, size: [128, 2048, 2048], batch: 32}
  - {name: decode-scores, trans: TN, size: [[4097, 1, 128], [4097, 4, 128]], batch: [8, 256]}
  - {name: decode-context, trans: NN, size: [[128, 1, 4097], [128, 4, 4097]], batch: [8, 256]}
