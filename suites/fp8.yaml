description: 8-bit floats in the arch's own flavour, with tensor and row scales
defaults: {dtype: fp8, trans: TN, scale: [tensor, row]}
cases:
  - {name: 8b-qkv, m: 6144, n: [1, 32, 2048], k: 4096}
  - {name: 8b-down, m: 4096, n: [1, 32, 2048], k: 14336}
  - {name: 70b-tp8-qkv, m: 1280, n: [1, 32, 2048], k: 8192}
  - {name: 70b-gate-up, m: 57344, n: [32, 2048], k: 8192}
  - {name: ragged, m: [272, 4112], n: [33, 1025], k: 1040, bias: [false, true]}
  - {name: square, size: [[4096, 4096, 4096], [8192, 8192, 8192]]}
  - {name: outputs, size: [4096, 4096, 4096], scale: tensor, out_dtype: [f32, f16, fp8]}
  - {name: gradients, size: [4096, 8192, 14336], scale: tensor, b_dtype: bf8}
