# Edges, ports and names

hyphens-and-case-in-ids:
  nodes:
    a-b: {type: transform, value: 1}
    A-B: {type: transform, value: 2}
    done: {type: end, value: "{{ [$output['a-b'], $output['A-B']] }}"}
  edges:
    - a-b -> A-B -> done
  output: [1, 2]

a-condition-reads-its-own-source:
  nodes:
    a: {type: transform, value: 3, save: n}
    done: {type: end, value: "{{ n }}"}
  edges:
    - {from: a, to: done, when: '{{ $output.a === 3 && $input === 3 && n === 3 }}'}
  output: 3

a-skipped-or-failed-output-is-null:
  nodes:
    s: {type: switch, cases: {left: 'true'}}
    a: {type: fail}
    b: {type: transform, value: 1}
    h: {type: transform, value: 2}
    done: {type: end, value: "{{ [$output.a, $output.b, $output.h] }}"}
  edges:
    - s.left -> a
    - s.default -> b -> done
    - a.error -> h -> done
  output: [null, null, 2]

reading-inside-a-closed-loop:
  nodes:
    each: {type: loop, range: 2}
    x: {type: transform, value: 1}
    all: {type: collect}
    done: {type: end, value: "{{ $output.x }}"}
  edges:
    - each -> x -> all -> done
  refused: [$output.x]

inner-items-read-the-outer-item:
  nodes:
    each: {type: for_each, items: [[1, 2], [3]]}
    inner: {type: for_each, items: $item}
    x: {type: transform, value: "{{ [$output.each.length, $index] }}"}
    some: {type: collect}
    y: {type: transform, value: "{{ [$index, $input] }}"}
    all: {type: collect}
  edges:
    - each -> inner -> x -> some -> y -> all
  output: [[0, [[2, 0], [2, 1]]], [1, [[1, 0]]]]

# The result of a run

an-end-runs-for-each-delivery:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 2}
    b: {type: transform, value: late}
    c: {type: transform, value: early}
    done: {type: end}
  edges:
    - go -> a -> b -> done
    - go -> c -> done
  output: late
  takes: 2

a-false-condition-does-not-make-a-last-node:
  nodes:
    go: {type: start}
    a: {type: transform, value: leaf}
    b: {type: delay, duration: 1}
    c: {type: transform, value: no edge taken}
    d: {type: end}
  edges:
    - go -> a
    - go -> b -> c
    - {from: c, to: d, when: 'false'}
  output: leaf

with-no-leaf-the-last-node-is-the-result:
  nodes:
    a: {type: transform, value: 1}
    b: {type: transform, value: 2}
    d: {type: end}
  edges:
    - a -> b
    - {from: b, to: d, when: 'false'}
  output: 2

an-open-loop-that-ends-last-gives-null:
  nodes:
    go: {type: start}
    a: {type: transform, value: 1}
    each: {type: loop, range: 2}
    nap: {type: delay, duration: 1}
  edges:
    - go -> a, each
    - each -> nap
  output: null
  takes: 2

a-late-loser-does-not-replace-the-gates-result:
  nodes:
    s: {type: split}
    a: {type: delay, duration: 1}
    b: {type: transform, value: b}
    g: {type: gate, mode: any, collect_results: false}
  edges:
    - s -> a, b -> g
  output: {summary: {totalArrived: 1, status: Complete}, results: []}
  takes: 1

# What may run in parallel

opposite-conditions-are-still-parallel:
  nodes:
    go: {type: start}
    a: {type: transform, value: 1}
    b: {type: transform, value: 2}
    c: {type: transform, value: 3}
  edges:
    - {from: go, to: a, when: 'true'}
    - {from: go, to: b, when: 'false'}
    - a, b -> c
  refused: [switch]

one-handler-for-parallel-nodes:
  nodes:
    a: {type: fail}
    b: {type: fail}
    h: {type: transform, value: 1}
  edges:
    - a.error, b.error -> h
  refused: [parallel]

one-handler-for-a-split-and-its-join:
  nodes:
    each: {type: for_each, items: $var.nothing}
    all: {type: collect}
    h: {type: transform, value: "{{ $input.node }}"}
  edges:
    - each -> all
    - each.error, all.error -> h
  output: each

the-ports-of-a-gate-meet-again:
  nodes:
    each: {type: for_each, items: [1, 5]}
    nap: {type: delay, duration: "{{ $item }}"}
    g: {type: gate, timeout: 2}
    x: {type: transform, value: "{{ $input.summary }}"}
  edges:
    - each -> nap -> g
    - g.on_complete, g.onTimeout, g.onPartial -> x
  output: {totalArrived: 1, status: Timeout}
  takes: 2

a-write-races-with-its-prefix:
  nodes:
    a: {type: set, values: {x: 1}}
    b: {type: transform, value: 1, save: x.y}
  refused: [x.y]

siblings-under-one-key-do-not-race:
  nodes:
    a: {type: set, values: {x.a: 1}}
    b: {type: set, values: {x.ab: 2}}
    j: {type: join}
    done: {type: end, value: "{{ x }}"}
  edges:
    - a, b -> j -> done
  output: {a: 1, ab: 2}

a-counter-races-with-a-plain-write:
  nodes:
    a: {type: set, values: {n: "{{ n + 1 }}"}}
    b: {type: set, values: {n: 0}}
  refused: [parallel]

saving-everything-races-with-any-write:
  nodes:
    a: {type: transform, value: {k: 1}, save: .}
    b: {type: set, values: {n: 0}}
  refused: [parallel]

a-loser-races-with-what-follows-the-gate:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 1}
    w: {type: set, values: {n: 1}}
    b: {type: transform, value: 1}
    g: {type: gate, mode: any}
    after: {type: set, values: {n: 2}}
  edges:
    - go -> a -> w -> g
    - go -> b -> g -> after
  refused: [parallel]

a-cancelled-loser-races-with-nothing:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 1}
    w: {type: set, values: {n: 1}}
    b: {type: transform, value: 1}
    g: {type: gate, mode: any, rest: cancel}
    after: {type: set, values: {n: 2}}
  edges:
    - go -> a -> w -> g
    - go -> b -> g -> after
  output: {n: 2}
  takes: 0

a-loser-that-a-later-join-awaits-races-with-nothing:
  nodes:
    go: {type: start}
    w: {type: set, values: {n: 1}}
    b: {type: transform, value: 1}
    g: {type: gate, mode: any}
    j: {type: join}
    after: {type: set, values: {n: 2}}
  edges:
    - go -> w, b -> g -> j
    - w -> j -> after
  output: {n: 2}

a-write-in-a-loop-races-with-one-beside-it:
  nodes:
    each: {type: loop, range: 2}
    w: {type: set, values: {n: 1}}
    other: {type: set, values: {n: 2}}
  edges:
    - each -> w
  refused: [parallel]

a-side-path-of-a-loop-is-over-after-its-join:
  nodes:
    each: {type: loop, range: 2}
    w: {type: set, values: {n: 1}}
    x: {type: transform, value: 1}
    all: {type: collect}
    after: {type: set, values: {n: 2}}
  edges:
    - each -> w, x
    - x -> all -> after
  output: {n: 2}

a-fan-in-races-with-a-write-beside-it:
  nodes:
    f: {type: fan_out}
    a: {type: set, values: {output.a: 1}}
    b: {type: set, values: {output.b: 1}}
    m: {type: fan_in}
    other: {type: set, values: {output.a: 2}}
  edges:
    - f -> a, b -> m
  refused: [output.a]

# Splits

a-false-condition-keeps-the-branch-number:
  input: 1
  nodes:
    s: {type: split}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    g: {type: gate}
    done: {type: end, value: "{{ [$input.results, $tally.g.skipped] }}"}
  edges:
    - {from: s, to: a, when: $input > 5}
    - s -> b
    - a, b -> g -> done
  output: [[{iteration: 1, nodeId: b, data: b}], 1]

named-outputs-are-numbered-in-edge-order:
  nodes:
    f: {type: fan_out, outputs: [x, y]}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    all: {type: collect}
  edges:
    - f.y -> b
    - f.x -> a
    - a, b -> all
  output: [b, a]

a-limit-counts-items-before-batches:
  nodes:
    each: {type: for_each, range: 10, limit: 5, batch: 2, as: part}
    x: {type: transform, value: "{{ [$index, part] }}"}
    all: {type: collect}
  edges:
    - each -> x -> all
  output: [[0, [0, 1]], [1, [2, 3]], [2, [4]]]

null-and-false-are-results:
  nodes:
    each: {type: for_each, items: [null, false, 0, '', []]}
    all: {type: collect}
  edges:
    - each -> all
  output: [null, false, 0, '', []]

a-while-loop-passes-its-own-input:
  input: {n: 0}
  nodes:
    go: {type: transform, value: same}
    each: {type: loop, while: n < 2, max_passes: 2}
    x: {type: transform, value: "{{ [$input, $index] }}"}
    w: {type: set, values: {n: "{{ n + 1 }}"}}
    all: {type: collect}
  edges:
    - go -> each -> x, w
    - x -> all
  output: [[same, 0], [same, 1]]

a-while-that-breaks-later-bypasses-the-join:
  input: {n: 0}
  nodes:
    each: {type: loop, while: n < 2}
    w: {type: set, values: {n: null}}
    all: {type: collect, tolerate: all}
    h: {type: end, value: join}
  edges:
    - each -> w -> all
    - all.error -> h
  fails: [ExpressionError, each]

a-side-path-keeps-a-branch-open:
  nodes:
    each: {type: for_each, range: 2, concurrency: 1}
    nap: {type: delay, duration: 1}
    all: {type: collect}
  edges:
    - each -> nap, all
  output: [0, 1]
  takes: 2

tuning-comes-from-the-input:
  input: {a: 1, c: 2, d: 500}
  nodes:
    each: {type: for_each, range: {from: "{{ a }}", to: "{{ a + 4 }}"}, concurrency: "{{ c }}"}
    nap: {type: delay, duration: '{{ d }}ms'}
    g: {type: gate, mode: QUORUM, expected_count: "{{ c + 1 }}", rest: Cancel}
    done: {type: end, value: "{{ $input.results.map(r => r.data).slice(0, 3) }}"}
  edges:
    - each -> nap -> g -> done
  output: [1, 2, 3]
  takes: 1

a-computed-concurrency-of-zero:
  nodes:
    each: {type: for_each, range: 2, concurrency: "{{ 0 }}"}
    all: {type: collect}
  edges:
    - each -> all
  fails: [concurrency]

fail-fast-with-no-join:
  nodes:
    each: {type: for_each, items: [1, 5], fail_fast: true}
    nap: {type: delay, duration: "{{ $item }}"}
    x: {type: fail}
  edges:
    - each -> nap -> x
  fails: ['each[0]/x']
  takes: 1

the-join-overrides-the-splits-fail-fast:
  nodes:
    each: {type: loop, range: 3}
    nap: {type: delay, duration: 1}
    x: {type: fail}
    all: {type: collect, fail_fast: false}
  edges:
    - each -> nap -> x -> all
  fails: ['each[0]/x']
  takes: 3

a-loop-goes-on-within-its-tolerance:
  nodes:
    each: {type: loop, items: [0, 1, 0, 2, 3]}
    nap: {type: delay, duration: 1}
    x: {type: transform, value: "{{ 1 / $item }}"}
    all: {type: collect, tolerate: 1}
    h: {type: end, value: "{{ [$tally.all.total, $tally.all.succeeded, $tally.all.failed, $tally.all.unfinished] }}"}
  edges:
    - each -> nap -> x -> all
    - all.error -> h
  output: [5, 1, 2, 2]
  takes: 3

a-share-of-a-while-loop-is-judged-at-the-end:
  input: {n: 0}
  nodes:
    each: {type: loop, while: n < 4}
    w: {type: set, values: {n: "{{ n + 1 }}"}}
    x: {type: transform, value: "{{ 6 / $index }}"}
    all: {type: collect, tolerate: 25%}
  edges:
    - each -> w -> x -> all
  output: [6, 3, 2]

# Pairing

a-join-in-one-branch-of-two-stays-inside:
  nodes:
    s: {type: split}
    x: {type: transform, value: 1}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    j: {type: join}
    c: {type: transform, value: c}
    m: {type: merge}
  edges:
    - s -> x -> a, b -> j -> m
    - s -> c -> m
  output: [{branches: {a: a, b: b}}, c]

a-join-closes-a-split-of-one-branch:
  nodes:
    s: {type: split}
    w: {type: set, values: {n: 1}}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    j: {type: join}
    done: {type: end, value: "{{ [$input, $var.n, $tally.j.total] }}"}
  edges:
    - s -> w -> a, b -> j -> done
  output: [{branches: {a: a, b: b}}, null, 1]

a-later-join-closes-a-split-of-one-branch:
  nodes:
    s: {type: split}
    w: {type: set, values: {n: 1}}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    j: {type: join}
    x: {type: transform, value: "{{ [n, $tally.j.total] }}"}
    all: {type: collect}
  edges:
    - s -> w -> a, b -> j -> x -> all
  output: [[1, 2]]

two-joins-for-one-split:
  nodes:
    each: {type: for_each, range: 2}
    a: {type: collect}
    b: {type: collect}
  edges:
    - each -> a, b
  refused: [each]

a-fan-in-closes-no-split:
  nodes:
    s: {type: split}
    a: {type: transform, value: 1}
    b: {type: transform, value: 1}
    m: {type: fan_in}
  edges:
    - s -> a, b -> m
  refused: [fan_out]

alternatives-form-one-branch:
  nodes:
    s: {type: switch, cases: {left: 'false'}}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    c: {type: transform, value: c}
    j: {type: collect}
    done: {type: end, value: "{{ [$input, $tally.j.total, $tally.j.skipped] }}"}
  edges:
    - s.left -> a -> j
    - c -> j
    - s.default -> b -> j -> done
  output: [[b, c], 2, 0]

an-item-gives-a-result-for-each-edge:
  nodes:
    each: {type: for_each, range: 2}
    a: {type: delay, duration: 1}
    b: {type: transform, value: b}
    all: {type: collect}
    done: {type: end, value: "{{ [$input, $tally.all.succeeded] }}"}
  edges:
    - each -> a, b -> all -> done
  output: [[0, b, 1, b], 2]

# Joins and their tallies

a-merge-of-skipped-branches:
  nodes:
    s: {type: split}
    m: {type: merge}
    a: {type: transform, value: 1}
    b: {type: transform, value: 1}
  edges:
    - {from: s, to: a, when: 'false'}
    - {from: s, to: b, when: 'false'}
    - a, b -> m
  output: {}

flatten-goes-one-level-deep:
  nodes:
    each: {type: for_each, items: [[1, [2]], 3, [], null]}
    all: {type: collect, flatten: true}
  edges:
    - each -> all
  output: [1, [2], 3, null]

reduce-folds-in-item-order:
  nodes:
    each: {type: for_each, items: [3, 1, 2]}
    nap: {type: delay, duration: "{{ $item }}"}
    all: {type: reduce, initial: '', step: $acc + $input}
  edges:
    - each -> nap -> all
  output: '312'

a-broken-step-fails-the-reduce-itself:
  nodes:
    each: {type: for_each, items: [1, null]}
    all: {type: reduce, initial: 0, step: $acc + $input, tolerate: all}
    h: {type: end, value: "{{ [$input.type, $input.node] }}"}
  edges:
    - each -> all
    - all.error -> h
  output: [ExpressionError, all]

a-branch-with-no-path-to-the-join-is-not-awaited:
  nodes:
    s: {type: split}
    a: {type: transform, value: a}
    nap: {type: delay, duration: 5}
    all: {type: collect, timeout: 1}
    done: {type: end, value: "{{ $tally.all }}"}
  edges:
    - s -> a, nap
    - a -> all -> done
  output: {total: 2, succeeded: 1, failed: 0, skipped: 1, unfinished: 0, errors: []}
  takes: 5

a-branch-with-no-path-to-the-join-is-not-tolerated:
  nodes:
    s: {type: split}
    a: {type: transform, value: a}
    x: {type: fail, message: stray}
    all: {type: collect, tolerate: all}
  edges:
    - s -> a, x
    - a -> all
  fails: [stray]

outputs-of-a-failed-branch-are-null:
  nodes:
    s: {type: split}
    a: {type: transform, value: a}
    x: {type: fail}
    b: {type: transform, value: b}
    all: {type: collect, tolerate: 1}
    done: {type: end, value: "{{ [$output.a, $output.b] }}"}
  edges:
    - s -> a -> x -> all
    - s -> b -> all -> done
  output: [null, b]

a-tally-names-the-root-cause-and-the-outer-item:
  nodes:
    each: {type: for_each, items: [[1], [1, 0]]}
    inner: {type: for_each}
    x: {type: fail, message: 'bad {{ $item }}'}
    some: {type: collect}
    all: {type: collect, tolerate: all}
    done: {type: end, value: "{{ $tally.all }}"}
  edges:
    - each -> inner
    - {from: inner, to: x, when: $item === 0}
    - x -> some -> all -> done
  output: {total: 2, succeeded: 1, failed: 1, skipped: 0, unfinished: 0, errors: [{branch: 1, node: x, type: Failed, message: bad 0, item: [1, 0]}]}

a-tally-lists-the-first-thousand-errors:
  nodes:
    each: {type: for_each, range: 2100}
    nap: {type: delay, duration: "{{ (2100 - $item) / 1000 }}"}
    x: {type: fail}
    all: {type: collect, tolerate: 100%}
    done: {type: end, value: "{{ [$tally.all.failed, $tally.all.errors.length, $tally.all.errors[0].branch, $tally.all.errors[999].branch] }}"}
  edges:
    - each -> nap -> x -> all -> done
  output: [2100, 1000, 0, 999]

a-timeout-counts-unopened-items:
  nodes:
    each: {type: for_each, range: 5, concurrency: 1}
    nap: {type: delay, duration: 1}
    all: {type: collect, timeout: 2500ms, tolerate: all}
    h: {type: end, value: "{{ [$input.type, $tally.all.succeeded, $tally.all.unfinished] }}"}
  edges:
    - each -> nap -> all
    - all.error -> h
  output: [Timeout, 2, 3]
  takes: 2.5

a-plain-timeout-starts-at-the-parting:
  nodes:
    go: {type: delay, duration: 3}
    a: {type: delay, duration: 1}
    b: {type: delay, duration: 9}
    j: {type: join, timeout: 2}
  edges:
    - go -> a, b -> j
  fails: [Timeout, j]
  takes: 5

a-plain-timeout-cancels-a-whole-for-each:
  nodes:
    go: {type: start}
    each: {type: for_each, range: 3}
    nap: {type: delay, duration: 9}
    all: {type: collect}
    b: {type: transform, value: 1}
    j: {type: join, timeout: 1}
    h: {type: end, value: "{{ $tally.j.unfinished }}"}
  edges:
    - go -> each -> nap -> all -> j
    - go -> b -> j
    - j.error -> h
  output: 1
  takes: 1

# Gates

any-of-nothing-is-partial:
  nodes:
    each: {type: for_each, items: []}
    g: {type: gate, mode: any}
    p: {type: end}
  edges:
    - each -> g
    - g.on_partial -> p
  output: {summary: {totalArrived: 0, status: Partial}, results: []}

all-fails-with-a-branch-even-with-on-partial:
  nodes:
    each: {type: for_each, range: 2}
    x: {type: transform, value: "{{ 1 / $item }}"}
    g: {type: gate}
    p: {type: end}
  edges:
    - each -> x -> g
    - g.on_partial -> p
  fails: ['each[0]/x']

partial-fires-at-once-with-fail-fast:
  nodes:
    each: {type: for_each, items: [1, 9]}
    nap: {type: delay, duration: "{{ $item }}"}
    x: {type: fail}
    g: {type: gate, expected_count: 2, fail_fast: true}
    p: {type: end, value: "{{ [$input.summary.status, $tally.g.unfinished] }}"}
  edges:
    - each -> nap -> x -> g
    - g.on_partial -> p
  output: [Partial, 1]
  takes: 1

a-late-failure-is-tolerated:
  nodes:
    go: {type: start}
    nap: {type: delay, duration: 1}
    x: {type: fail}
    b: {type: transform, value: b}
    g: {type: gate, mode: any, tolerate: 0}
    done: {type: end, value: "{{ $tally.g.unfinished }}"}
  edges:
    - go -> nap -> x -> g
    - go -> b -> g -> done
  output: 1
  takes: 1

a-late-failure-that-others-need-is-not-tolerated:
  nodes:
    go: {type: start}
    nap: {type: delay, duration: 1}
    x: {type: fail, message: late}
    b: {type: transform, value: b}
    g: {type: gate, mode: any}
    other: {type: transform, value: 1}
  edges:
    - go -> nap -> x -> g, other
    - go -> b -> g
  fails: [late]

a-losers-output-stays-null:
  nodes:
    go: {type: start}
    a: {type: transform, value: a}
    nap: {type: delay, duration: 1}
    b: {type: transform, value: b}
    g: {type: gate, mode: any}
    later: {type: delay, duration: 2}
    done: {type: end, value: "{{ [$output.a, $output.nap, $output.b] }}"}
  edges:
    - go -> a -> nap -> g
    - go -> b -> g -> later -> done
  output: [null, null, b]

a-loop-stops-once-its-gate-fires:
  nodes:
    each: {type: loop, range: 9}
    w: {type: set, values: {n: "{{ $item }}"}}
    g: {type: gate, mode: any}
    later: {type: delay, duration: 1}
    done: {type: end, value: "{{ [n, $tally.g.skipped, $tally.g.unfinished] }}"}
  edges:
    - each -> w
    - {from: w, to: g, when: n === 2}
    - g -> later -> done
  output: [2, 2, 6]

unopened-items-still-run-after-any:
  nodes:
    each: {type: for_each, range: 3, concurrency: 1}
    nap: {type: delay, duration: 1}
    g: {type: gate, mode: any}
    done: {type: end, value: "{{ $tally.g.unfinished }}"}
  edges:
    - each -> nap -> g -> done
  output: 2
  takes: 3

a-reset-from-beside-keeps-the-clock:
  nodes:
    go: {type: start}
    each: {type: for_each, items: [1, 3, 9]}
    nap: {type: delay, duration: "{{ $item }}"}
    g: {type: gate, expected_count: 2, wait_timeout_ms: 4000}
    r: {type: delay, duration: 2}
    t: {type: end, value: "{{ [$input.results.map(r => r.data), $tally.g.skipped, $tally.g.unfinished] }}"}
  edges:
    - go -> each -> nap -> g
    - go -> r -> g.reset
    - g.on_timeout -> t
  output: [[3], 1, 1]
  takes: 4

a-reset-of-a-plain-gate:
  nodes:
    go: {type: start}
    a: {type: delay, duration: 1}
    b: {type: delay, duration: 3}
    r: {type: delay, duration: 2}
    g: {type: gate}
    done: {type: end, value: "{{ [$input.results.map(r => r.nodeId), $tally.g.skipped] }}"}
  edges:
    - go -> a, b -> g -> done
    - go -> r -> g.reset
  output: [[b], 1]

a-timeout-does-not-excuse-a-failure:
  nodes:
    s: {type: split}
    a: {type: fail, message: broken}
    b: {type: delay, duration: 9}
    g: {type: gate, timeout: 1}
    t: {type: end}
  edges:
    - s -> a, b -> g
    - g.on_timeout -> t
  fails: [broken]

a-stop-reaches-the-gate-of-each-item:
  nodes:
    each: {type: for_each, range: 2}
    s: {type: split}
    a: {type: delay, duration: 99}
    g: {type: gate}
    p: {type: delay, duration: 99}
    all: {type: collect}
  edges:
    - each -> s -> a -> g -> all
    - g.on_partial -> p
  timeout: 1
  fails: [Timeout]
  takes: 31

a-join-works-after-on-partial:
  nodes:
    s: {type: split}
    a: {type: delay, duration: 99}
    g: {type: gate}
    p: {type: delay, duration: 1}
    q: {type: delay, duration: 2}
    j: {type: join}
    r: {type: delay, duration: 3}
  edges:
    - s -> a -> g
    - g.on_partial -> p, q -> j -> r
  timeout: 1
  fails: [Timeout]
  takes: 6

# fan_in

equal-values-and-null-are-kept:
  nodes:
    f: {type: fan_out}
    a: {type: set, values: {output.k: 1}}
    b: {type: set, values: {output.k: 1}}
    c: {type: set, values: {output.k: null}}
    m: {type: fan_in}
  edges:
    - f -> a, b, c -> m
  output: {output: {k: [1, 1, null]}}

a-replaced-list-is-not-an-extension:
  input: {output: {l: [0]}}
  nodes:
    f: {type: fan_out}
    a: {type: set, values: {output.l: "{{ [...output.l, 1] }}"}}
    b: {type: set, values: {output.l: [2]}}
    m: {type: fan_in}
  edges:
    - f -> a, b -> m
  output: {output: {l: [0, 1, 2]}}

a-failed-branch-gives-no-output:
  nodes:
    f: {type: fan_out}
    a: {type: set, values: {output.a: 1, mark: a}}
    nap: {type: delay, duration: 1}
    x: {type: fail}
    b: {type: set, values: {output.b: 1}}
    m: {type: fan_in, tolerate: 1}
    done: {type: end, value: "{{ $var }}"}
  edges:
    - f -> a -> nap -> x -> m
    - f -> b -> m -> done
  output: {output: {b: 1}}

a-side-path-decides-the-last-arrival:
  nodes:
    f: {type: fan_out}
    a: {type: set, values: {who: a}}
    side: {type: delay, duration: 2}
    nap: {type: delay, duration: 1}
    b: {type: set, values: {who: b}}
    m: {type: fan_in}
  edges:
    - f -> a -> m, side
    - f -> nap -> b -> m
  output: {who: a}

a-fan-in-accumulates-over-passes:
  input: {output: {l: []}}
  nodes:
    each: {type: loop, range: 2}
    f: {type: fan_out}
    a: {type: set, values: {output.l: "{{ [...output.l, 'a' + $item] }}"}}
    b: {type: set, values: {output.l: "{{ [...output.l, 'b' + $item] }}"}}
    m: {type: fan_in}
    all: {type: collect}
    done: {type: end, value: "{{ output.l }}"}
  edges:
    - each -> f -> a, b -> m -> all -> done
  output: [a0, b0, a1, b1]

# Lanes

a-skipped-lane-keeps-its-place:
  nodes:
    f: {type: parallel_fork}
    a: {type: set, values: {x.y: 1}}
    b: {type: set, values: {x.z: 2}}
    j: {type: parallel_join}
  edges:
    - {from: f, to: a, when: 'false'}
    - f -> b
    - a, b -> j
  output: {lane_1_x: {z: 2}, lane_outputs: [{IsParallelExecutionActive: true}, {IsParallelExecutionActive: true, x: {z: 2}}], lane_success_count: 1, lane_failure_count: 0, IsParallelExecutionActive: false}

a-fork-inside-a-lane-stays-active:
  nodes:
    f: {type: parallel_fork}
    g: {type: parallel_fork}
    k: {type: parallel_join}
    seen: {type: transform, value: "{{ [$input.IsParallelExecutionActive, IsParallelExecutionActive] }}", save: seen}
    j: {type: parallel_join}
    done: {type: end, value: "{{ [lane_0_seen, IsParallelExecutionActive] }}"}
  edges:
    - f -> g -> k -> seen -> j -> done
  output: [[true, true], false]

too-many-failed-lanes-without-fail-fast:
  nodes:
    f: {type: parallel_fork}
    a: {type: fail, message: down}
    nap: {type: delay, duration: 1}
    b: {type: set, values: {n: 1}}
    j: {type: parallel_join, tolerate: 0}
    h: {type: end, value: "{{ [$input.lane_failure_count, $input.lane_success_count, $input.lane_1_n, $input.error.message] }}"}
  edges:
    - f -> a -> j
    - f -> nap -> b -> j
    - j.error -> h
  output: [1, 1, 1, down]

a-lane-timeout-carries-the-context:
  input: {k: 0}
  nodes:
    f: {type: parallel_fork}
    a: {type: set, values: {n: 1}}
    b: {type: delay, duration: 9}
    j: {type: parallel_join, timeout: 1}
    h: {type: end, value: "{{ [$input.k, $input.lane_0_n, $input.error.type, $input.lane_outputs.length] }}"}
  edges:
    - f -> a, b -> j
    - j.error -> h
  output: [0, 1, Timeout, 2]

# Failure

a-broken-condition-fails-only-its-edge:
  nodes:
    go: {type: start}
    a: {type: transform, value: a}
    b: {type: transform, value: b}
    j: {type: collect, tolerate: 1}
    h: {type: end, value: handler}
  edges:
    - {from: go, to: a, when: nothing}
    - go -> b
    - a, b -> j
    - go.error -> h
  output: [b]

a-failure-passes-an-inner-join-to-an-outer-one:
  nodes:
    go: {type: fail}
    a: {type: transform, value: 1}
    b: {type: transform, value: 1}
    j: {type: join}
    c: {type: transform, value: c}
    all: {type: collect, tolerate: 1}
  edges:
    - go -> a, b -> j -> all
    - c -> all
  output: [c]

the-error-is-the-earliest-written:
  nodes:
    late: {type: fail, message: written first}
    soon: {type: fail, message: failed first}
    nap: {type: delay, duration: 1}
  edges:
    - nap -> late
  fails: [written first]

node-order-comes-before-item-order:
  nodes:
    each: {type: for_each, items: [1, 0]}
    a: {type: transform, value: "{{ 1 / $item }}"}
    b: {type: fail}
    all: {type: collect}
  edges:
    - each -> a -> b -> all
  fails: ['each[1]/a']

a-logged-failure-on-a-side-path-spares-the-item:
  nodes:
    each: {type: for_each, range: 2}
    x: {type: fail}
    log: {type: transform, value: 1}
    all: {type: collect}
  edges:
    - each -> x, all
    - x.error -> log
  output: [0, 1]

nested-addresses:
  nodes:
    regions: {type: for_each, range: 3}
    s: {type: split}
    files: {type: loop, range: 2}
    parse: {type: transform, value: "{{ 1 / ($output.regions === 2 && $item === 1 ? 0 : 1) }}"}
  edges:
    - regions -> s -> files -> parse
  fails: ['regions[2]/files[1]/parse']

two-joins-tolerate-one-failure:
  nodes:
    a: {type: fail}
    b: {type: transform, value: b}
    j: {type: collect, tolerate: 1}
    k: {type: collect, tolerate: 1}
    both: {type: collect}
  edges:
    - a, b -> j, k -> both
  output: [[b], [b]]

a-share-that-floats-would-miss:
  nodes:
    each: {type: for_each, range: 100}
    x: {type: transform, value: "{{ 1 / ($item < 29 ? 0 : 1) }}"}
    all: {type: reduce, initial: 0, step: $acc + 1, tolerate: 29%}
  edges:
    - each -> x -> all
  output: 71

# Other nodes

set-evaluates-before-it-writes:
  input: {a: 1, b: 2}
  nodes:
    swap: {type: set, values: {a: "{{ b }}", b: "{{ a }}"}}
  output: {a: 2, b: 1}

a-switch-takes-the-first-case-that-holds:
  nodes:
    s: {type: switch, cases: {highRisk: 'true', low: nothing}}
    a: {type: end, value: high}
    b: {type: end, value: low}
  edges:
    - s.highRisk -> a
    - s.low -> b
  output: high

an-end-with-null:
  nodes:
    a: {type: transform, value: 1}
    b: {type: end, value: null}
  edges:
    - a -> b
  output: null
