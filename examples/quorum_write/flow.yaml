# gate as a quorum, with all three of its ports wired.
# Writes a record to three replicas, and commits once two have it. If too many are down the gate
# leaves by on_partial; if too many are stalled, by on_timeout.
#
#   fanfold run examples/quorum_write/flow.yaml
#   fanfold run examples/quorum_write/flow.yaml --set down='["eu", "us"]'
#   fanfold run examples/quorum_write/flow.yaml --set stalled='["eu"]'
name: quorum-write
inputs:
  record: {type: object, default: {order: 1042, status: paid}}
  down: {type: array, default: [us], description: Replicas that refuse the connection.}
  stalled: {type: array, default: [], description: Replicas that never answer.}
  patience: {type: string, default: 3s}
nodes:
  replicas: {type: for_each, items: [eu, us, asia], label: $item}
  write:
    type: python
    call: "steps:write"
    args: {replica: "{{ $item }}", record: "{{ $var.record }}", down: "{{ $var.down }}", stalled: "{{ $var.stalled }}"}
  majority: {type: gate, mode: quorum, expected_count: 2, rest: cancel, timeout: "{{ $var.patience }}"}
  commit:    {type: end, value: {decision: commit, copies: "{{ $input.results.map(result => result.data) }}"}}
  too_few:   {type: end, value: {decision: too few copies, copies: "{{ $input.results.map(result => result.data) }}"}}
  reconcile: {type: end, value: {decision: reconcile later, silent: "{{ $tally.majority.unfinished }}"}}
edges:
  - replicas -> write -> majority
  - majority.on_complete -> commit
  - majority.on_partial -> too_few
  - majority.on_timeout -> reconcile
