description: Moderate shapes in the common types, for a GPU that has no sets of its own
defaults: {dtype: [f32, f16, bf16]}
cases:
  - {name: square, size: [[1024, 1024, 1024], [4096, 4096, 4096]], trans: [NN, NT, TN, TT]}
  - {name: ragged, size: [1023, 1025, 1027], trans: [NN, TN]}
  - {name: linear, m: 4096, n: [1, 32, 2048], k: 4096, trans: TN, bias: true}
  - {name: heads, size: [512, 512, 64], batch: 32, trans: TN}
