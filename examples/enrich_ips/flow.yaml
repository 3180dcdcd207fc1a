# for_each / collect over an HTTP API, with retries, a secret and a tolerated failure.
# Looks up the reputation of each address. The API is busy the first time it is asked about one
# (503, retried), and knows nothing of 203.0.113.99 (404, tolerated and reported).
#
#   python examples/enrich_ips/run.py        # starts the API on loopback, then runs this file
name: enrich-ips
inputs:
  api: {type: string, description: "The URL of the API, which run.py fills in."}
  ips:
    type: array
    items: {type: string}
    default: [192.0.2.10, 192.0.2.44, 198.51.100.7, 203.0.113.99, 203.0.113.5]
nodes:
  each: {type: for_each, items: $var.ips, label: $item, concurrency: 4}
  lookup:
    type: http
    url: "{{ $var.api }}/ip/{{ $item }}"
    headers: {Authorization: "Bearer {{ $secret.REPUTATION_TOKEN }}"}
    timeout: 10s
    retries: 3
    retry_delay: 50ms
  found: {type: collect, tolerate: 20%}
  report:
    type: end
    value:
      block: "{{ $input.filter(found => found.risk >= 70).map(found => found.ip) }}"
      allow: "{{ $input.filter(found => found.risk < 70).map(found => found.ip) }}"
      unknown: "{{ $tally.found.errors.map(error => error.item) }}"
edges:
  - each -> lookup -> found -> report
