# Four bits, with exceptions.
weights:
  bits: 4
activations:
  bits: 4
  observer: percentile
  options:
    percentile: 99.9
layers:
  - name: layer1.*
    weights:
      bits: 2
      per_channel: false
  - type: linear
    float: true
