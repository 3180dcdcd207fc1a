# for_each / collect over the files that match a pattern.
# Hashes each file, and lists the groups that have the same content.
#
#   fanfold run examples/find_duplicates/flow.yaml --set pattern='photos/**/*.jpg'
name: find-duplicates
inputs:
  pattern: {type: string, default: "examples/*/*.yaml"}
nodes:
  each:   {type: for_each, glob: "{{ $var.pattern }}", concurrency: cpus}
  hash:   {type: python, call: "steps:hash_file"}
  hashed: {type: collect}
  group:  {type: python, call: "steps:group_copies"}
edges:
  - each -> hash -> hashed -> group
