# for_each / gate: ask three suppliers, go on once two have answered, and cancel the third.
inputs:
  suppliers:
    type: array
    default:
      - {name: north, price: 120, answers_in: 100ms}
      - {name: south, price: 95, answers_in: 30s}
      - {name: west, price: 110, answers_in: 300ms}
nodes:
  each:     {type: for_each, items: $var.suppliers, label: $item.name}
  ask:      {type: delay, duration: "{{ $item.answers_in }}", description: Stands in for an http node.}
  enough:   {type: gate, mode: quorum, expected_count: 2, rest: cancel}
  cheapest: {type: end, value: "{{ Math.min(...$input.results.map(result => result.data.price)) }}"}
edges:
  - each -> ask -> enough -> cheapest
