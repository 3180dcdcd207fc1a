# fan_out / fan_in: named branches each save a part of `output`, and the parts become one.
inputs:
  text: {type: string, default: Many hands make light work}
nodes:
  fork:     {type: fan_out, outputs: [size, headline]}
  measure:  {type: transform, value: "{{ $var.text.length }}", save: output.characters}
  shout:    {type: transform, value: "{{ $var.text.toUpperCase() }}", save: output.headline}
  together: {type: fan_in}
  result:   {type: end, value: "{{ $input.output }}"}
edges:
  - fork.size -> measure -> together
  - fork.headline -> shout -> together
  - together -> result
