# A linear layer with I inputs and O outputs, over T = 8192 tokens, takes three GEMMs:
# forward TN O x T x I; input gradient NN I x T x O; weight gradient NT I x O x T.
description: Forward and backward GEMMs of 8B and 70B decoders
defaults: {dtype: bf16}
cases:
  - name: 8b-forward
    trans: TN
    size: [[6144, 8192, 4096], [4096, 8192, 4096], [14336, 8192, 4096], [4096, 8192, 14336]]
  - name: 8b-input-gradient
    trans: NN
    size: [[4096, 8192, 6144], [4096, 8192, 4096], [4096, 8192, 14336], [14336, 8192, 4096]]
  - name: 8b-weight-gradient
    trans: NT
    beta: [0, 1]  # 1 when micro-batches accumulate
    size: [[4096, 6144, 8192], [4096, 4096, 8192], [4096, 14336, 8192], [14336, 4096, 8192]]
  - {name: 8b-f32-weight-gradient, trans: NT, out_dtype: f32, size: [4096, 14336, 8192]}
  - {name: 8b-logits-forward, trans: TN, size: [128256, 8192, 4096]}
  - {name: 8b-logits-input-gradient, trans: NN, size: [4096, 8192, 128256]}
  - {name: 70b-forward, trans: TN, size: [[28672, 8192, 8192], [8192, 8192, 28672]]}
  - {name: 70b-input-gradient, trans: NN, size: [[8192, 8192, 28672], [28672, 8192, 8192]]}
  - {name: 70b-weight-gradient, trans: NT, size: [[8192, 28672, 8192], [28672, 8192, 8192]]}
