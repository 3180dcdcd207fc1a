# for_each / reduce over an API that lists its items a page at a time.
# Fetches the details of each order while the later pages are still being listed, and adds them up.
#
#   python examples/paged_orders/run.py        # starts the API on loopback, then runs this file
name: paged-orders
inputs:
  api: {type: string, description: "The URL of the API, which run.py fills in."}
nodes:
  each:
    type: for_each
    key: $item.id
    pages:
      step:  {type: http, url: "{{ $var.api }}/orders", query: {after: "{{ $cursor }}"}, retries: 3}
      items: $page.orders
      next:  $page.after
  details: {type: http, url: "{{ $var.api }}/orders/{{ $item.id }}", retries: 3}
  total:
    type: reduce
    initial: {orders: 0, cents: 0}
    step: "{orders: $acc.orders + 1, cents: $acc.cents + $input.cents}"
edges:
  - each -> details -> total
