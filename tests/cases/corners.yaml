a-cancelled-split-with-unopened-branches-does-not-hang-its-gate:
  nodes:
    race: {type: split, concurrency: 1}
    a: {type: delay, duration: 30}
    b: {type: delay, duration: 30}
    first: {type: gate, mode: any}
    other: {type: transform, value: 1}
    all: {type: collect, timeout: 0.1}
  edges: ["race -> a, b -> first -> all", other -> all]
  fails: [Timeout, all]
  takes: 0.1

a-gate-hides-an-output-only-on-paths-through-it:
  nodes:
    quick: {type: transform, value: quick}
    slow: {type: delay, duration: 0.2}
    late: {type: transform, value: late}
    first: {type: gate, mode: any}
    all: {type: join}
    done: {type: end, value: "{{ [$output.quick, $output.late] }}"}
  edges: [quick -> first, slow -> late -> first, "first, late -> all -> done"]
  output: [quick, late]

a-path-to-reset-does-not-defeat-cancelling:
  nodes:
    probe: {type: delay, duration: 30}
    pick: {type: switch, cases: {bad: "true"}}
    note: {type: transform, value: bad}
    fast: {type: delay, duration: 0.1}
    gate: {type: gate, mode: any, rest: cancel}
    done: {type: end, value: "{{ $input.results[0].nodeId }}"}
  edges: [probe -> pick, pick.bad -> note -> gate.reset, pick.default -> gate, fast -> gate -> done]
  output: fast
  takes: 0.1

a-path-to-reset-does-not-defeat-tolerance:
  nodes:
    probe: {type: fail, message: down}
    pick: {type: switch, cases: {bad: "true"}}
    note: {type: transform, value: bad}
    slow: {type: delay, duration: 0.1}
    gate: {type: gate, mode: any}
    done: {type: end, value: "{{ $tally.gate.failed }}"}
  edges: [probe -> pick, pick.bad -> note -> gate.reset, pick.default -> gate, slow -> gate -> done]
  output: 1

a-broken-error-condition-does-not-hide-the-failure:
  nodes:
    risky: {type: fail, message: boom}
    fallback: {type: transform, value: 1}
    next: {type: transform, value: 2}
  edges: [risky -> next, {from: risky.error, to: fallback, when: nope}, fallback -> next]
  fails: [Failed, boom, nope]

a-broken-error-condition-does-not-make-a-join-answer-for-its-parting-point:
  nodes:
    fetch: {type: fail, message: boom}
    a: {type: transform, value: 1}
    b: {type: transform, value: 2}
    fallback: {type: transform, value: 3}
    tidy: {type: transform, value: 4}
    all: {type: collect, tolerate: all}
  edges: ["fetch -> a, b -> all", {from: fetch.error, to: fallback, when: nope}, fallback -> tidy -> all]
  fails: [boom, nope]

cancelling-the-rest-spares-the-losers-inside-the-winning-branch:
  nodes:
    quick: {type: delay, duration: 0.1}
    slow: {type: delay, duration: 0.3}
    inner: {type: gate, mode: any, rest: finish}
    rival: {type: delay, duration: 30}
    outer: {type: gate, mode: any, rest: cancel}
    done: {type: end, value: "{{ $input.results[0].nodeId }}"}
  edges: ["quick, slow -> inner", "inner, rival -> outer -> done"]
  output: inner
  takes: 0.3

the-loser-of-an-inner-gate-races-with-what-follows-the-outer-one:
  nodes:
    quick: {type: transform, value: 1}
    loser: {type: set, values: {winner: loser}}
    inner: {type: gate, mode: any}
    rival: {type: transform, value: 2}
    outer: {type: gate, mode: any, rest: cancel}
    after: {type: set, values: {winner: after}}
  edges: ["quick, loser -> inner", "inner, rival -> outer -> after"]
  refused: [winner, loser, after]
