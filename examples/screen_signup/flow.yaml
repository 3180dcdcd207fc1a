# parallel_fork / parallel_join: lanes that write the same variable without touching each other's.
# Three checks each give a sign-up a `risk`. The join hands them over as lane_0_risk, lane_1_risk and
# lane_2_risk, and counts a lane that failed instead of failing the run.
#
#   fanfold run examples/screen_signup/flow.yaml
#   fanfold run examples/screen_signup/flow.yaml --set ip=unknown
name: screen-signup
inputs:
  email: {type: string, default: trial@throwaway.example}
  ip: {type: string, default: 192.0.2.10}
  seconds_on_form: {type: number, default: 41}
nodes:
  checks:  {type: parallel_fork}
  email:   {type: python, call: "steps:email_risk", args: {email: "{{ $var.email }}"}, save: risk}
  network: {type: python, call: "steps:network_risk", args: {ip: "{{ $var.ip }}"}, save: risk}
  speed:   {type: set, values: {risk: "{{ $var.seconds_on_form < 3 ? 50 : 0 }}"}}
  checked: {type: parallel_join}
  score:   {type: transform, value: "{{ lane_outputs.reduce((sum, lane) => sum + (lane.risk ?? 0), 0) }}"}
  verdict:
    type: end
    value:
      decision: "{{ $input >= 70 ? 'reject' : lane_failure_count > 0 ? 'review' : 'accept' }}"
      risks: {email: "{{ $var.lane_0_risk }}", network: "{{ $var.lane_1_risk }}", speed: "{{ $var.lane_2_risk }}"}
edges:
  - checks -> email, network, speed -> checked -> score -> verdict
