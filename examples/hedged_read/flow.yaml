# gate as a race: the first answer wins, and the loser is cancelled.
# Asks the primary for a price, and the backup too if no answer has come after `hedge_after`.
# By default the primary is stalled, so the backup wins.
#
#   fanfold run examples/hedged_read/flow.yaml
#   fanfold run examples/hedged_read/flow.yaml --set primary_seconds=0.01
name: hedged-read
inputs:
  sku: {type: string, default: kettle}
  hedge_after: {type: string, default: 200ms}
  primary_seconds: {type: number, default: 600, description: How long the primary takes to answer.}
nodes:
  ask:     {type: split}
  primary: {type: python, call: "steps:read_price", args: {sku: "{{ $var.sku }}", seconds: "{{ $var.primary_seconds }}"}}
  hold:    {type: delay, duration: "{{ $var.hedge_after }}"}
  backup:  {type: python, call: "steps:read_price", args: {sku: "{{ $var.sku }}", seconds: 0.02}}
  first:   {type: gate, mode: any, rest: cancel, timeout: 30s}
  answer:  {type: end, value: {cents: "{{ $input.results[0].data }}", from: "{{ $input.results[0].nodeId }}"}}
edges:
  - ask -> primary -> first
  - ask -> hold -> backup -> first
  - first -> answer
