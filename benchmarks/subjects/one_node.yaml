nodes:
  only: {type: transform, value: ready}
