# loop: passes run one after another, and each sees the variables that the last one wrote.
# Finds everything that a package needs, one level of dependencies a pass, until nothing new turns up.
#
#   fanfold run examples/resolve_dependencies/flow.yaml --set package=orm
name: resolve-dependencies
inputs:
  package: {type: string, default: storefront}
  index:
    type: object
    description: What each package needs directly.
    default:
      storefront: [web, orm]
      web: [templates, logging]
      orm: [driver, logging]
      templates: [markup]
      driver: [orm]
      logging: []
      markup: []
nodes:
  begin: {type: set, values: {found: ["{{ $var.package }}"], pending: ["{{ $var.package }}"]}}
  level: {type: loop, while: $var.pending.length > 0, max_passes: 50}
  needs:
    type: python
    call: "steps:new_dependencies"
    args: {index: "{{ $var.index }}", packages: "{{ $var.pending }}", found: "{{ $var.found }}"}
  note:   {type: set, values: {found: "{{ [...$var.found, ...$input] }}", pending: "{{ $input }}"}}
  added:  {type: transform, value: "{{ $var.pending }}"}
  levels: {type: collect}
  report: {type: end, value: {install: "{{ $var.found }}", levels: "{{ $input.filter(level => level.length > 0) }}"}}
edges:
  - begin -> level -> needs -> note -> added -> levels -> report
