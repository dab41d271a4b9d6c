description: "Where kernels break: sizes 0 and 1, tile edges, layouts, padding, alpha with beta, long sums"
defaults: {trans: [NN, NT, TN, TT]}
cases:
  - {name: empty, size: [[0, 8, 8], [8, 0, 8], [8, 8, 0]], trans: NN, dtype: [f32, bf16]}
  - {name: empty-sum, size: [8, 8, 0], trans: TN, beta: 0.5, bias: [false, true]}
  - {name: one, size: [[1, 1, 1], [1, 40, 64], [32, 1, 64], [32, 24, 1]], dtype: bf16}
  - {name: one, size: [[1, 1, 300], [33, 1, 65], [1, 33, 65]], trans: [NN, TT]}
  # PyTorch takes such sizes in int8 only on a CPU. The middle two once left oneDNN's output unwritten.
  - {name: one-int8, size: [[1, 24, 64], [32, 1, 64], [32, 24, 1]], dtype: int8, arch: [cpu]}
  - {name: outer-product, size: [1025, 513, 1], trans: [NT, TN], dtype: f16}
  - name: tile-edge
    size: [[15, 17, 33], [33, 31, 15], [63, 65, 17], [129, 127, 31], [255, 257, 63]]
    dtype: f16
  - name: tile-edge
    size: [[17, 15, 65], [31, 33, 127], [65, 63, 129], [127, 129, 255], [257, 255, 257]]
    trans: [NT, TN]
  - {name: padded, size: [65, 47, 31], pad: 1, dtype: [f32, bf16]}
  - {name: padded-batch, size: [33, 17, 40], pad: 24, batch: 5, trans: [NN, TT], dtype: f16}
  - {name: alpha-and-beta, size: [272, 264, 24], alpha: 1.2, beta: 1, trans: [NT, TN], dtype: [f32, bf16]}
  - {name: alpha-and-beta, size: [272, 264, 24], alpha: 1.2, beta: 1, dtype: tf32, arch: [gfx942, gfx950, sm90]}
  - {name: alpha-zero, size: [33, 17, 9], alpha: 0, beta: [0, -2], trans: NN}
  - {name: tiny-batch, size: [7, 7, 7], batch: 3, alpha: 2, trans: NN}
  - {name: long-same-sign, size: [9, 5, 65537], init: positive, trans: [NN, TN], dtype: [f32, f16, bf16]}
  - {name: full-range-integers, size: [[40, 17, 8], [24, 33, 16392]], dtype: int8, init: [uniform, positive], trans: TN}
  # Too slow for a CPU in 16 bits, and aimed at GPU tiles: a tail tile after many whole ones.
  - name: ragged-tail
    size: [[2816, 2096, 2048], [2047, 2049, 1023], [513, 4097, 511]]
    dtype: [f16, bf16]
    except_arch: [cpu]
  - {name: ragged-row-scales, size: [1536, 8352, 4096], dtype: fp8, scale: row, trans: TN, arch: [gfx942, gfx950, navi4, sm90]}
  - {name: stream-k, size: [[32, 960, 960], [32, 1984, 1984]], dtype: f64, trans: NN, except_arch: [cpu]}
