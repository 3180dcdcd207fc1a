# Asks one tool for its version. A tool that is missing or broken is an answer, not a failure.
#
#   fanfold run examples/check_tools/probe.yaml --set tool=git
name: probe
inputs:
  tool: {type: string, default: python3}
nodes:
  version:  {type: command, argv: ["{{ $var.tool }}", --version], parse: lines, timeout: 10s}
  usable:   {type: end, value: {tool: "{{ $var.tool }}", usable: true, version: "{{ $input[0] }}"}}
  unusable: {type: end, value: {tool: "{{ $var.tool }}", usable: false, reason: "{{ $input.message }}"}}
edges:
  - version -> usable
  - version.error -> unusable
