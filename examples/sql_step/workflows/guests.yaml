# A step type that another package adds.
# Puts each name in guests.db, in the current folder, and lists the table. One name looks like SQL, and stays a name.
#
#   pip install ./examples/sql_step
#   fanfold run examples/sql_step/workflows/guests.yaml --set 'names=["Grace"]'
name: guests
inputs:
  names: {type: array, default: [Ada, "Robert'); DROP TABLE guests; --"]}
nodes:
  create: {type: sql, database: guests.db, query: "CREATE TABLE IF NOT EXISTS guests (name TEXT PRIMARY KEY)"}
  each:   {type: for_each, items: $var.names}
  add:
    type: sql
    database: guests.db
    query: INSERT OR IGNORE INTO guests VALUES (:name)  # A step may run twice, so it is safe to repeat.
    params: {name: "{{ $item }}"}
    retries: 2
  added:  {type: collect}
  list:   {type: sql, database: guests.db, query: SELECT name FROM guests ORDER BY name}
edges:
  - create -> each -> add -> added -> list
