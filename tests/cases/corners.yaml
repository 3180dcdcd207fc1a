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

a-computed-auto-tolerates-no-failure:
  input: {n: auto}
  nodes:
    each: {type: for_each, range: 3}
    x: {type: transform, value: "{{ 1 / $item }}"}
    g: {type: gate, expected_count: "{{ n }}"}
  edges:
    - each -> x -> g
  fails: [ExpressionError]

a-computed-quorum-needs-a-number:
  input: {n: auto}
  nodes:
    each: {type: for_each, range: 3}
    g: {type: gate, mode: quorum, expected_count: "{{ n }}"}
  edges:
    - each -> g
  fails: [expected_count]

a-join-cannot-be-tuned-by-its-own-branches:
  nodes:
    go: {type: start}
    a: {type: set, values: {need: 2}}
    b: {type: transform, value: 1}
    g: {type: gate, expected_count: "{{ $output.a.need }}"}
    done: {type: end, value: "{{ $input.summary.totalArrived }}"}
  edges:
    - go -> a, b -> g -> done
  refused: [before the branches]

a-quorum-of-zero-fires-at-once:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 1}
    b: {type: delay, duration: 1}
    g: {type: gate, expected_count: "{{ 0 }}", rest: cancel}
    done: {type: end, value: "{{ $input.summary }}"}
  edges:
    - go -> a, b -> g -> done
  output: {totalArrived: 0, status: Complete}
  takes: 0

a-plain-quorum-out-of-reach-by-skips-fails-fast:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 9}
    b: {type: delay, duration: 1}
    g: {type: gate, expected_count: 2, fail_fast: true}
    p: {type: end, value: "{{ $input.summary.status }}"}
  edges:
    - go -> a
    - {from: go, to: b, when: 'false'}
    - a, b -> g
    - g.on_partial -> p
  output: Partial
  takes: 0

a-users-lane-variable-survives-a-second-join:
  input: {lane_width: 3, lane_7_name: bus}
  nodes:
    f: {type: parallel_fork}
    j: {type: parallel_join}
    g: {type: parallel_fork}
    k: {type: parallel_join}
    done: {type: end, value: "{{ [lane_width, $var.lane_7_name] }}"}
  edges:
    - f -> j -> g -> k -> done
  output: [3, bus]

a-condition-does-not-make-a-write-a-counter:
  nodes:
    a: {type: set, values: {n: 1}}
    b: {type: set, values: {n: 2}}
    j: {type: join}
    done: {type: end, value: "{{ n }}"}
  edges:
    - {from: a, to: j, when: n > 0}
    - {from: b, to: j, when: n > 0}
    - j -> done
  refused: [parallel]

initial-is-read-before-the-first-pass:
  input: {n: 0}
  nodes:
    each: {type: loop, items: [1, 1, 1]}
    w: {type: set, values: {n: "{{ n + 10 }}"}}
    x: {type: transform, value: 0}
    all: {type: reduce, initial: "{{ n }}", step: $acc + $input}
  edges:
    - each -> w -> x -> all
  output: 0

a-broken-count-fails-a-plain-gate-at-once:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 9}
    b: {type: delay, duration: 9}
    g: {type: gate, timeout: "{{ nothing }}"}
  edges:
    - go -> a, b -> g
  fails: [nothing]
  takes: 0

a-timed-out-join-hides-nothing-upstream:
  nodes:
    go: {type: transform, value: 1}
    s: {type: split}
    a: {type: delay, duration: 9}
    all: {type: collect, timeout: 1}
    h: {type: end, value: "{{ [$output.go, $output.s, $output.a] }}"}
  edges:
    - go -> s -> a -> all
    - all.error -> h
  output: [1, 1, null]

a-value-that-grows-too-deep:
  input: {x: 1}
  nodes:
    each: {type: loop, range: 3000}
    w: {type: set, values: {x: "{{ [x] }}"}}
    all: {type: reduce, initial: 0, step: '0'}
    f: {type: fan_out}
    a: {type: transform, value: {x: "{{ [x] }}"}, save: .}
    m: {type: fan_in}
    done: {type: end, value: 1}
  edges:
    - each -> w -> all -> f -> a -> m -> done
  fails: ['200']

a-wrong-edge-hides-no-problem-elsewhere:
  nodes:
    a: {type: set, values: {n: 1}}
    b: {type: set, values: {n: 2}}
    lone: {type: collect}
    first: {type: start}
    second: {type: collect}
  edges: [a -> lone, first -> secnod]
  refused: [secnod, single incoming edge, may run in parallel]
