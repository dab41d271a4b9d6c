# A convolution after im2col: m is its filters, n the output pixels of 32 images, k channels x window.
description: ResNet-50's convolutions as GEMMs, forward and weight gradient
defaults: {dtype: [f32, f16], trans: TN}
cases:
  - {name: stem-7x7, size: [64, 401408, 147]}
  - {name: 3x3, size: [[64, 100352, 576], [128, 25088, 1152], [256, 6272, 2304], [512, 1568, 4608]]}
  - name: 1x1
    size: [[256, 100352, 64], [512, 25088, 128], [1024, 6272, 256], [2048, 1568, 512]]
    bias: true
    activation: relu
  - {name: weight-gradient, size: [[576, 64, 100352], [2304, 256, 6272]], trans: NT}
  - {name: one-image-3x3, size: [[64, 196, 576], [512, 49, 4608]]}
  - {name: classifier, size: [1000, [1, 32], 2048], bias: true}
