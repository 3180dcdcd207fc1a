# Sheets, Parquet and gzip: a file's extension chooses its format, and cells keep their types.
# Checks a table of orders and writes it in another format. Parquet needs the `parquet` extra.
#
#   fanfold run examples/convert_tables/flow.yaml
#   fanfold run examples/convert_tables/flow.yaml --set source=out/orders.xlsx --set target=out/orders.parquet
#   fanfold run examples/convert_tables/flow.yaml --set source=out/orders.parquet --set target=out/orders.csv.gz
name: convert-tables
inputs:
  source: {type: string, default: examples/convert_tables/orders.csv}
  target: {type: string, default: out/orders.xlsx}
nodes:
  each:  {type: for_each, file: "{{ source }}"}
  check: {type: python, call: "steps:to_cents"}
  all:   {type: collect, to: "{{ target }}", sheet: Orders}
edges:
  - each -> check -> all
