# yaml-language-server: $schema=./.fanfold.schema.json
#
#   fanfold run flow.yaml
#   fanfold run flow.yaml --set texts='["one two", "three"]'
name: count-words
description: Counts the words of several texts at once, and adds them up.
inputs:
  texts: {type: array, items: {type: string}, default: [fan out, do the work, fold back]}
nodes:
  each:    {type: for_each, items: $var.texts, concurrency: 4}  # One branch for each text.
  count:   {type: python, call: "steps:count_words"}            # A function in steps.py, beside this file.
  all:     {type: collect}                                      # The branches' results, in the order of the texts.
  summary: {type: python, call: "steps:summarize"}
edges:
  - each -> count -> all -> summary
