nodes:
  each:    {type: for_each, file: "{{ source }}"}
  results: {type: collect, to: "{{ target }}"}
edges:
  - each -> results
