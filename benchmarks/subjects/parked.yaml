inputs:
  seconds: {type: number}
nodes:
  sleep: {type: delay, duration: "{{ seconds }}"}
  note: {type: python, call: "alarm:note"}
edges:
  - sleep -> note
