# A CPU without 16-bit instructions runs f16 and bf16 some fifty times slower than f32, so those stay small.
description: Shapes that two CPU cores get through in seconds
cases:
  - {name: square, size: [[256, 256, 256], [512, 512, 512]], dtype: [f64, f32], trans: [NN, TN]}
  - {name: square, size: [192, 192, 192], dtype: [f16, bf16, int8, fp8], trans: TN}
  - {name: bert-base-up, m: 3072, n: 32, k: 768, trans: TN, bias: true}
  - {name: matrix-vector, m: 2048, n: 1, k: 2048, trans: [NN, TN]}
  - {name: heads, size: [128, 128, 64], batch: 12, trans: TN}
  - {name: resnet50-3x3, m: 64, n: 784, k: 576}
