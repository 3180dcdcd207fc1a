nodes:
  each:    {type: for_each, file: orders.csv}
  large:   {type: python, call: "steps:megabyte", args: {x: "{{ $index }}", last: "{{ last }}"}}
  results: {type: collect, to: large.jsonl}
edges:
  - each -> large -> results
