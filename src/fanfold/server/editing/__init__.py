"""What an editor needs: changing a workflow's text without disturbing it, and checking text that is not saved.

The page edits a document, which is plain data, but the file has comments, quotes and a layout that its author chose.
`rewrite` carries a changed document back into that text. `outline` finds where the old values lie, `matching` decides
which of them each new value comes from, `splicing` copies what can stay, and `writing` spells what is new.
"""
