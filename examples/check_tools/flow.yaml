# A workflow node inside a for_each, a command node, and an error port.
# Checks before a build that each tool is installed, by running probe.yaml for it.
#
#   fanfold run examples/check_tools/flow.yaml --set tools='["git", "cargo"]'
name: check-tools
inputs:
  tools: {type: array, items: {type: string}, default: [python3, make, git]}
nodes:
  each:   {type: for_each, items: $var.tools, label: $item}
  probe:  {type: workflow, file: probe.yaml, input: {tool: "{{ $item }}"}}
  probed: {type: collect}
  report: {type: end, value: {ready: "{{ $input.every(tool => tool.usable) }}", tools: "{{ $input }}"}}
edges:
  - each -> probe -> probed -> report
