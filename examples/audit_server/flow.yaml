# fan_out / fan_in: named branches, each with its own copy of the variables.
# Three audits of one server's settings each write under `output`. The fan_in merges what they wrote:
# the lists of findings are concatenated, and the objects under `passed` are merged by key.
#
#   fanfold run examples/audit_server/flow.yaml
name: audit-server
inputs:
  server:
    type: object
    required: [tls_versions, listeners, admins]
    default:
      tls_versions: ["1.0", "1.2", "1.3"]
      listeners:
        - {address: 0.0.0.0, port: 443}
        - {address: 0.0.0.0, port: 5432}
        - {address: 127.0.0.1, port: 6379}
      admins:
        - {email: deploy@example.com, two_factor: true}
nodes:
  audits:   {type: fan_out, outputs: [tls, network, accounts]}
  tls:      {type: python, call: "steps:audit_tls", args: {versions: "{{ $var.server.tls_versions }}"}, save: output}
  network:  {type: python, call: "steps:audit_network", args: {listeners: "{{ $var.server.listeners }}"}, save: output}
  accounts: {type: python, call: "steps:audit_accounts", args: {admins: "{{ $var.server.admins }}"}, save: output}
  audited:  {type: fan_in}
  report:   {type: end, value: "{{ $var.output }}"}
edges:
  - audits.tls -> tls
  - audits.network -> network
  - audits.accounts -> accounts
  - tls, network, accounts -> audited -> report
