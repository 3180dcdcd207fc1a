nodes:
  each:    {type: for_each, file: orders.csv}
  enrich:  {type: python, call: "steps:enrich"}
  results: {type: collect, to: enriched.csv}
edges:
  - each -> enrich -> results
