# for_each / reduce, with a split / merge inside each item.
# Measures every source file of Python's own standard library in three parallel branches,
# and folds the results into one report as they come in.
#
#   fanfold run examples/stdlib_report/flow.yaml
name: stdlib-report
nodes:
  find:     {type: python, call: "steps:find_sources"}
  each:     {type: for_each, label: $item.name, concurrency: 8}
  measure:  {type: split}
  lines:    {type: python, call: "steps:count_lines"}
  syntax:   {type: python, call: "steps:read_syntax", run_in: process}
  notes:    {type: python, call: "steps:count_notes"}
  measured: {type: merge}
  totals:
    type: reduce
    initial: {files: 0, lines: 0, functions: 0, classes: 0, notes: 0, largest: [], longest: [], importers: {}}
    step: |
      {
        files: $acc.files + 1,
        lines: $acc.lines + $input.lines,
        functions: $acc.functions + $input.functions,
        classes: $acc.classes + $input.classes,
        notes: $acc.notes + $input.notes,
        largest: [...$acc.largest, [$input.name, $input.lines]].sort((a, b) => b[1] - a[1]).slice(0, 3),
        longest: [...$acc.longest, ...$input.longest].sort((a, b) => b[1] - a[1]).slice(0, 3),
        importers: {
          ...$acc.importers,
          ...Object.fromEntries($input.imports.map(name => [name, ($acc.importers[name] ?? 0) + 1]))
        }
      }
  report:
    type: end
    value:
      files: "{{ $input.files }}"
      lines: "{{ $input.lines }}"
      functions: "{{ $input.functions }}"
      classes: "{{ $input.classes }}"
      todo_notes: "{{ $input.notes }}"
      largest_files: "{{ Object.fromEntries($input.largest) }}"
      longest_functions: "{{ Object.fromEntries($input.longest) }}"
      most_imported: "{{ Object.fromEntries(Object.entries($input.importers).sort((a, b) => b[1] - a[1]).slice(0, 5)) }}"
edges:
  - find -> each -> measure -> lines, syntax, notes -> measured -> totals -> report
