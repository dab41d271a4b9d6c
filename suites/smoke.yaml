description: Every type and layout, in seconds
cases:
  - {name: layouts, size: [96, 80, 112], dtype: [f64, f32, tf32, f16, bf16, int8], trans: [NN, NT, TN, TT]}
  - {name: float8, size: [96, 80, 112], dtype: [fp8, bf8], b_dtype: fp8, trans: TN, scale: tensor}
  - {name: ragged, size: [67, 33, 129], dtype: [f32, f16, bf16], trans: [NN, TT], pad: 3}
  - {name: batched, size: [48, 40, 56], dtype: [f32, bf16], trans: NT, batch: 3}
  - {name: accumulate, size: [96, 80, 112], dtype: [f32, bf16], alpha: 1.5, beta: -0.5}
  - {name: linear, size: [96, 80, 112], dtype: [f16, bf16], trans: TN, bias: true}
