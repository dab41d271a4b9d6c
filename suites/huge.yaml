# An offset held in 32 bits wraps at 2 or 4 GiB, and it is the ragged last tile that shows it.
# The largest needs 9 GiB with its checks; on a smaller card it is unsupported.
description: Ragged operands past 2 and 4 GiB, and extreme aspect ratios (GPUs only)
defaults: {dtype: bf16, except_arch: [cpu]}
cases:
  - {name: output-past-2-gib, size: [[4194433, 257, 48], [257, 4194433, 48], [32771, 32773, 40]], trans: [NN, TN]}
  - {name: output-past-2-gib, size: [4194432, 256, 48]}
  - {name: output-past-4-gib, size: [[8388737, 257, 48], [46349, 46351, 24]], trans: [NN, TN]}
  - {name: output-past-4-gib, size: [32771, 32773, 24], dtype: f32}
  - {name: batch-past-4-gib, size: [1031, 1033, 24], batch: 2051}
  - {name: input-past-4-gib, size: [[65539, 17, 32771], [17, 65539, 32771]], trans: [NN, TT]}
  - {name: aspect-ratio, size: [[4, 9530399, 4], [9530399, 4, 4], [1, 16777259, 3], [16777259, 1, 3]], dtype: [f32, f16]}
  - {name: aspect-ratio, size: [5, 3, 1048583], dtype: f32, trans: [NN, TN]}
  - {name: many-tiny, size: [5, 3, 7], batch: 70001, dtype: [f32, f16]}
