# undo, and a wait with reminders.
# Reserves, charges and checks an order in parallel, and then waits two days for approval. If anything
# fails, or the approval is refused or never comes, the stock is released and the charge refunded.
#
#   fanfold run examples/place_order/flow.yaml --park
#   fanfold signal last approve --data '{"by": "sales"}'     # or: --fail fraud
#   fanfold run examples/place_order/flow.yaml --set cents=999999
name: place-order
inputs:
  id: {type: string, default: A1}
  cents: {type: integer, default: 4500, description: The check refuses more than 100000.}
nodes:
  reserve: {type: python, call: "steps:reserve", undo: {type: python, call: "steps:release", retries: 5}}
  charge:  {type: python, call: "steps:charge", undo: {type: python, call: "steps:refund", retries: 5}}
  check:   {type: python, call: "steps:check"}
  ready:   {type: join}
  approve:
    type: wait
    message: "Ship order {{ $var.id }}?"
    timeout: 2d
    remind: {every: 1d, step: {type: python, call: "steps:nudge", args: {order_id: "{{ $var.id }}"}}}
  ship: {type: python, call: "steps:ship", args: {stock: "{{ $output.reserve }}", approver: "{{ $input.by }}"}}
edges:
  - reserve, charge, check -> ready -> approve -> ship
