description: Large squares, where a device comes closest to its peak
defaults: {size: [[2048, 2048, 2048], [4096, 4096, 4096], [8192, 8192, 8192]]}
cases:
  - {name: square, dtype: [f16, bf16], trans: [NN, NT, TN, TT]}
  - {name: square, dtype: f32, trans: [NN, TN]}
  - {name: square, dtype: int8, trans: TN}
  - {name: square, dtype: tf32, trans: [NN, TN], arch: [gfx942, gfx950, sm90]}
  - {name: square, dtype: f64, trans: [NN, NT], arch: [cdna, sm90]}
  - {name: off-by-one, size: [[4095, 4095, 4095], [4097, 4097, 4097]], dtype: [f32, bf16]}
  - {name: largest, size: [16384, 16384, 16384], dtype: bf16, trans: TN, arch: [cdna, sm90]}
