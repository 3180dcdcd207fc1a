# for_each / collect whose results give it more items.
# Follows a site's links from its first page, visits each page once, and reports those that are missing.
#
#   python examples/crawl_site/run.py        # starts the site on loopback, then runs this file
name: crawl-site
inputs:
  site: {type: string, description: "The URL of the site, which run.py fills in."}
nodes:
  each:  {type: for_each, items: [/], more: $input.links, limit: 10000, concurrency: 4}
  fetch: {type: http, url: "{{ $var.site + $item }}", retries: 3}
  links: {type: python, call: "steps:find_links", args: {path: "{{ $item }}", html: "{{ $input }}"}}
  found: {type: collect, tolerate: 100%}
  report:
    type: end
    value:
      pages: "{{ $input.map(page => page.path).toSorted() }}"
      broken: "{{ $tally.found.errors.map(error => error.item) }}"
edges:
  - each -> fetch -> links -> found -> report
