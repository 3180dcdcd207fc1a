# Plain edges with conditions, and a join that waits only for the edges that were taken.
# Drafts a message for each channel that an alert calls for. The branches share one set of
# variables, so the two that interrupt someone can count into the same one.
#
#   fanfold run examples/route_alert/flow.yaml --set severity=critical
name: route-alert
inputs:
  service: {type: string, default: checkout}
  severity: {enum: [info, warning, critical], default: warning}
  customer_facing: {type: boolean, default: true}
nodes:
  alert: {type: set, values: {title: "{{ $var.severity }} on {{ $var.service }}", interrupted: 0}}
  count_page: {type: set, values: {interrupted: "{{ $var.interrupted + 1 }}"}}
  count_mail: {type: set, values: {interrupted: "{{ $var.interrupted + 1 }}"}}
  page:    {type: transform, value: {to: oncall@example.com, text: "Act now: {{ $var.title }}"}}
  mail:    {type: transform, value: {to: support@example.com, text: "Customers may notice: {{ $var.title }}"}}
  log:     {type: transform, value: {to: alerts@example.com, text: "{{ $var.title }}"}}
  drafted: {type: join}
  outbox:  {type: end, value: {messages: "{{ $input.branches }}", interrupted: "{{ $var.interrupted }}"}}
edges:
  - {from: alert, to: count_page, when: $var.severity == "critical"}
  - {from: alert, to: count_mail, when: $var.customer_facing && $var.severity != "info"}
  - alert -> log
  - count_page -> page
  - count_mail -> mail
  - page, mail, log -> drafted -> outbox
