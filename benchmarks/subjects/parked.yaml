inputs:
  number: {type: integer}
  seconds: {type: number}
nodes:
  sleep: {type: delay, duration: "{{ seconds }}"}
  note: {type: python, call: "steps:note_waking", args: {number: "{{ number }}"}}
edges:
  - sleep -> note
