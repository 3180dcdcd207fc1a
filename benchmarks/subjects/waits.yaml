nodes:
  each:    {type: for_each, concurrency: 5}
  wait:    {type: python, call: "steps:wait_and_double_async"}
  results: {type: collect}
edges:
  - each -> wait -> results
