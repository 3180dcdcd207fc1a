# for_each / collect: do the same for every item of a list, in parallel, and list the results in order.
inputs:
  lines: {type: array, items: {type: string}, default: [Fan out, Do the work side by side, Fold back]}
nodes:
  each:    {type: for_each, items: $var.lines}
  count:   {type: transform, value: {line: "{{ $item }}", words: "{{ $item.split(' ').length }}"}}
  counted: {type: collect}
edges:
  - each -> count -> counted
