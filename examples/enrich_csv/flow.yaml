# for_each / collect from a file to a file, against two APIs with rate limits.
# Adds a region to every customer in customers.csv, and a company's name to those with a VAT number.
# Busy answers (503) are retried. Unknown postcodes and numbers (404) are tolerated, and go to failed.jsonl.
#
#   python examples/enrich_csv/run.py        # makes 50,000 rows, starts the APIs on loopback, runs this file
name: enrich-csv
inputs:
  postcodes: {type: string, description: "The URL of an API that allows 3,000 requests a second."}
  companies: {type: string, description: "The URL of an API that allows 110 requests a second."}
# Requests in flight may reach a server in a bunch, so each rate leaves room for them.
pools:
  postcodes: {rate: 2950/s, concurrency: 50}
  companies: {rate: 100/s, concurrency: 10}
nodes:
  each: {type: for_each, file: customers.csv, label: $item.id}
  place:
    type: http
    url: "{{ $var.postcodes }}/{{ $item.postcode }}"
    pool: postcodes
    retries: 3
    retry_delay: 50ms
  kind: {type: switch, cases: {business: $item.vat_number !== ""}}
  company:
    type: http
    url: "{{ $var.companies }}/{{ $item.vat_number }}"
    pool: companies
    retries: 3
    retry_delay: 50ms
  row:
    type: transform
    value: "{{ {...$item, region: $output.place.region, company: $input.company ?? null} }}"
  enriched: {type: collect, tolerate: 2%, to: enriched.csv, errors_to: failed.jsonl}
  report:
    type: end
    value: {enriched: "{{ $input.count }}", failed: "{{ $tally.enriched.failed }}"}
edges:
  - each -> place -> kind
  - kind.business -> company -> row
  - kind.default -> row
  - row -> enriched -> report
