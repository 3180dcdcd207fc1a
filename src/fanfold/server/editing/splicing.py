"""Builds a document's text out of the old text, copying every stretch whose meaning has not changed.

The old outline and the new value are walked together, and each value gets the first of these that fits:

1. If it has not changed, its text is copied.
2. If it was a list or a mapping and still is, it is rebuilt an entry at a time. `_wanted` lists the new entries, each
   with the old one that it comes from, and the walk goes into those. Entries that have a line each are handled by
   `_block`, and take their comments with them. Entries that share a line are handled by `_flow`.
3. Otherwise it is written afresh, keeping its key, its anchor and the comment on its line.

Anchors complicate the first rule. An alias may have the value that it always had while its anchor has been changed,
moved or removed. So a span that holds an anchor or an alias is always walked, and never copied whole. The text is built
from start to end, and `_anchors` holds what each anchor written so far now stands for. An alias stays if that is the
value wanted, and is otherwise written out. Likewise a `<<` stays unless it would bring in a key that should be gone,
and keys that it now gives the wrong value are written beside it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from fanfold.base.values import Json
from fanfold.server.editing.lines import assemble, divide
from fanfold.server.editing.matching import arrange, find_renames, is_ordered, match_members, restored, same
from fanfold.server.editing.outline import ALIAS, BLOCK, BLOCK_SCALARS, FLOW, Entry, Outline, Span, merged
from fanfold.server.editing.writing import Spot, Writer


class _Wanted(NamedTuple):
    """An entry of the new text."""

    source: int | None
    """The index of the old entry that it is made from."""
    key: str | int
    value: Json


class Splicer:
    def __init__(self, outline: Outline, *, adds_block_scalars: bool, keeps_block_scalars: bool) -> None:
        self._outline = outline
        self._text = outline.text
        self._writer = Writer(outline, adds_block_scalars)
        self._keeps_block_scalars = keeps_block_scalars
        self._anchors: dict[str | None, Json] = {}

    def text_for(self, document: dict[str, Json]) -> str:
        text, outline, root = self._text, self._outline, self._outline.root
        spot = Spot((), "", spreads=outline.is_json)
        if root and root.style == BLOCK:
            start, stop, lines = self._block(root, document, spot)
            return text[:start] + lines + text[stop:]
        if root and root.parts:
            return text[: root.start] + self._inline(root, document, spot) + text[root.end :]
        before, after = (text[: root.start], text[root.end :].removeprefix(outline.newline)) if root else (text, "")
        if outline.is_json:
            return before + self._writer.inline(document, spot) + outline.newline + after
        if root and not outline.opens_line(root.start):
            before += outline.newline
        return before + self._writer.block(document, (), "") + after

    def _is_untouched(self, span: Span, value: Json, spot: Spot) -> bool:
        return self._keeps_block_scalars and not span.is_linked and same(span.data, value, spot.is_ordered)

    # What the entries are to be

    def _wanted(self, span: Span, entries: Sequence[Entry], value: Json, spot: Spot) -> list[_Wanted]:
        if type(value) is list:
            return [_Wanted(source, at, value[at]) for at, source in enumerate(match_members(span.data, value))]
        own = {entry.key.data: at for at, entry in enumerate(entries) if entry.key and not entry.key.is_merge_key}
        # Where order matters, a `<<` stays only if nothing has changed, as it decides the order of the keys it brings.
        merges = {} if spot.is_ordered and not same(span.data, value, True) else self._merges(entries, value)
        inherited = merged([merged(sources) for sources in merges.values()])
        renames = find_renames(
            {key: span.data[key] for key in own},
            {key: value[key] for key in value if key in own or key not in span.data},
        )
        sources = {renames.get(key, key): at for key, at in own.items()}
        wanted = []
        for key in arrange(list(span.data), value, renames, spot.is_ordered):
            in_order = is_ordered(value, key)
            if key in sources:
                wanted.append(_Wanted(sources[key], key, value[key]))
            elif key not in inherited or not same(inherited[key], value[key], in_order):
                member = restored(span.data[key], value[key], in_order) if key in span.data else value[key]
                wanted.append(_Wanted(None, key, member))
        for source, mappings in merges.items():  # Each `<<` goes back after the entries that came before it.
            earlier = [at for at, each in enumerate(wanted) if each.source is not None and each.source < source]
            wanted.insert(max(earlier, default=-1) + 1, _Wanted(source, "<<", mappings))
        return wanted

    def _merges(self, entries: Sequence[Entry], value: dict[str, Json]) -> dict[int, Json]:
        """The `<<` entries that can stay: those that bring in no key that the mapping is not to have."""
        merges = {}
        for at, entry in enumerate(entries):
            if entry.key and entry.key.is_merge_key:
                is_list = type(entry.value.data) is list and entry.value.style != ALIAS
                spans = entry.value.parts if is_list else [entry.value]
                now = [self._anchors.get(span.anchor) if span.style == ALIAS else span.data for span in spans]
                if all(type(source) is dict and source.keys() <= value.keys() for source in now):
                    merges[at] = now if is_list else now[0]
        return merges

    def _spots(self, span: Span, wanted: Sequence[_Wanted], value: Json, spot: Spot) -> list[Spot]:
        """Return where each wanted entry goes. `spot` has the collection's location, and the indent of its entries."""
        is_json, is_root = self._outline.is_json, not spot.location
        neighbours = [part for part in span.parts if part.parts]
        # A new list or mapping takes a line for each member if its neighbours all do.
        spreads = {}
        for kind in (dict, list):
            if is_json:
                spreads[kind] = all(map(self._is_spread, neighbours))
            else:
                alike = [part for part in neighbours if type(part.data) is kind]
                spreads[kind] = bool(alike) and not is_root and all(map(self._is_spread, alike))
        return [
            Spot(
                (*spot.location, each.key),
                spot.indent,
                span.style == FLOW,
                spreads.get(type(each.value), False),
                type(value) is dict and is_ordered(value, each.key),
            )
            for each in wanted
        ]

    def _is_spread(self, span: Span) -> bool:
        return span.style == BLOCK or (self._outline.is_json and self._outline.next_line(span.start) <= span.end)

    # Block style

    def _block(self, span: Span, value: Json, spot: Spot) -> tuple[int, int, str]:
        """Where the lines of a collection with an entry a line start and stop, and the text to put there."""
        text, outline = self._text, self._outline
        entries = outline.entries(span)
        extents = divide(outline, entries, is_root=not spot.location and span.style == BLOCK)
        first = entries[0].start
        # In `- a: 1`, the first entry has no indent of its own. It is lent one, as it may move, until the end.
        follows_dash = not outline.opens_line(first)
        indent = " " * outline.column(first) if follows_dash else text[outline.line_start(first) : first]
        wanted = self._wanted(span, entries, value, spot)
        spots = self._spots(span, wanted, value, replace(spot, indent=indent))
        pieces: list[tuple[int | None, str]] = []
        neighbour, ends_in_comma = 0, text.startswith(",", outline.skip_filler(entries[-1].end))
        for at, (each, inner) in enumerate(zip(wanted, spots, strict=True)):
            needs_comma = at < len(wanted) - 1 or ends_in_comma
            if each.source is None:
                column = self._aligned_column(entries, neighbour)
                if span.style == BLOCK:
                    piece = indent + self._writer.entry(each.value, inner, column)
                else:
                    piece = indent + self._new_flow_entry(each.value, inner) + "," * needs_comma + outline.newline
            else:
                neighbour, entry, extent = each.source, entries[each.source], extents[each.source]
                piece = (indent if follows_dash and not neighbour else "") + text[extent.start : entry.start]
                if span.style == BLOCK:
                    piece += self._block_entry(entries, neighbour, extent.stop, each.value, inner)
                else:
                    rest = text[entry.end : extent.stop]
                    rest = rest.partition(",")[2] if rest.lstrip(" \t").startswith(",") else rest
                    piece += _joined([self._flow_entry(entry, each.value, inner), "," * needs_comma + rest])
            pieces.append((each.source, piece))
        lines = assemble(extents, pieces, outline.newline)
        if follows_dash:
            lines = lines.removeprefix(indent)
        self._define(span, value, spot)
        return extents[0].start, extents[-1].stop, lines

    def _block_entry(self, entries: Sequence[Entry], at: int, stop: int, value: Json, spot: Spot) -> str:
        """Return the new text of an old entry, from its key or dash up to `stop`."""
        text, entry = self._text, entries[at]
        span, head = entry.value, self._head(entry, spot)
        space = text[entry.mark : span.start]
        growth = len(head) - (entry.mark - entry.start)
        if growth and set(space) == {" "} and self._aligned_column(entries, at):
            space = " " * max(len(space) - growth, 1)  # The value of a renamed key stays in its column.
        if self._is_untouched(span, value, spot):
            return head + space + text[span.start : stop]
        is_same_kind = bool(span.parts and value) and type(value) is type(span.data)
        if is_same_kind and span.style == BLOCK:
            start, end, lines = self._block(span, value, spot)
            return head + text[entry.mark : start] + lines + text[end:stop]
        if is_same_kind or self._can_stay(span, value, spot):
            return head + space + self._inline(span, value, spot) + text[span.end : stop]
        value = restored(span.data, value, spot.is_ordered)
        below = self._writer.below(value, spot, span.style if type(span.data) is str else None)
        if below is None and span.style not in (BLOCK, *BLOCK_SCALARS):
            space = space if span.start >= entry.mark + 1 else " "
            return head + space + self._inline(span, value, spot) + text[span.end : stop]
        return head + self._reshaped(entry, stop, value, spot, below)

    def _reshaped(self, entry: Entry, stop: int, value: Json, spot: Spot, below: tuple[str, str] | None) -> str:
        """What follows the colon or dash of a value that moves from its key's line to lines below, or back."""
        text, outline, span = self._text, self._outline, entry.value
        header, lines = below or (self._writer.inline(value, spot), "")
        after_last = outline.next_line(span.end)
        if span.style in (BLOCK, *BLOCK_SCALARS):
            is_on_line = span.style == BLOCK and outline.body(span) < outline.next_line(entry.mark)
            ending = "" if is_on_line else text[entry.mark : outline.next_line(entry.mark)]
        else:
            ending = text[span.end : after_last]
        code, sign, comment = ending.rstrip("\r\n").partition("#")
        if sign:
            comment = (code[len(code.rstrip()) :] or " ") + sign + comment
        self._define(span, value, spot)
        anchor = f" &{span.anchor}" if span.anchor and span.style != ALIAS else ""
        return anchor + (header and f" {header}") + comment + outline.newline + lines + text[after_last:stop]

    def _aligned_column(self, entries: Sequence[Entry], at: int) -> int:
        """The column in which the values around an entry are lined up, or 0."""
        column = self._outline.column
        near = [entry for entry in entries[max(at - 2, 0) : at + 3] if entry.key and entry.value.style != BLOCK]
        padded = {column(entry.value.start) for entry in near if entry.value.start > entry.mark + 1}
        own = column(entries[at].value.start)
        return own if own in padded and self._outline.next_line(entries[at].mark) > entries[at].value.start else 0

    # Flow style

    def _inline(self, span: Span, value: Json, spot: Spot) -> str:
        """Return the new text of a value that needs no lines below its key, with its anchor."""
        text, body = self._text, self._outline.body(span)
        if self._is_untouched(span, value, spot):
            return text[span.start : span.end]
        if self._can_stay(span, value, spot):
            written = text[body : span.end]
        elif span.parts and value and type(value) is type(span.data) and self._has_brackets(span):
            written = self._flow(span, value, spot)
        else:
            value = restored(span.data, value, spot.is_ordered)
            written = self._writer.inline(value, spot, span.style if type(span.data) is str else None)
            written = f" {written}" if span.anchor and body == span.end else written
        self._define(span, value, spot)
        return text[span.start : body] + written

    def _has_brackets(self, span: Span) -> bool:
        """A mapping of one pair inside a list, as in `[a: 1]`, is in flow style but has no brackets of its own."""
        return span.end > span.parts[-1].end and self._text[self._outline.body(span)] in "{["

    def _flow(self, span: Span, value: Json, spot: Spot) -> str:
        text, outline, body = self._text, self._outline, self._outline.body(span)
        entries = outline.entries(span)
        if outline.opens_line(span.end - 1) and all(outline.opens_line(entry.start) for entry in entries):
            start, stop, lines = self._block(span, value, spot)
            return text[body:start] + lines + text[stop : span.end]
        wanted = self._wanted(span, entries, value, spot)
        spots = self._spots(span, wanted, value, replace(spot, indent=None))
        gaps = {at: text[entry.end : entries[at + 1].start] for at, entry in enumerate(entries[:-1])}
        usual = next((gap for gap in gaps.values() if "#" not in gap), self._writer.comma)
        closing = text[entries[-1].end : span.end]
        parts = [text[body : entries[0].start]]
        for each, inner in zip(wanted, spots, strict=True):
            if each.source is None:
                parts += [self._new_flow_entry(each.value, inner), usual]
            else:
                parts += [self._flow_entry(entries[each.source], each.value, inner), gaps.get(each.source, usual)]
        if "#" in parts[-1]:  # The last entry needs no comma, but the comment after it must stay.
            return _joined([*parts, closing.lstrip(" ,")])
        return _joined([*parts[:-1], closing])

    def _flow_entry(self, entry: Entry, value: Json, spot: Spot) -> str:
        span, head = entry.value, self._head(entry, spot)
        space = self._text[entry.mark : span.start]
        written = self._inline(span, value, spot)
        if entry.key and written and not self._outline.is_json and written != self._text[span.start : span.end]:
            space = ": " if entry.mark == entry.key.end else space or " "
        return head + space + written

    def _new_flow_entry(self, value: Json, spot: Spot) -> str:
        key = spot.location[-1]
        head = self._writer.key(key, True) + self._writer.colon if type(key) is str else ""
        return head + self._writer.inline(value, spot)

    # Keys and anchors

    def _head(self, entry: Entry, spot: Spot) -> str:
        """An entry's text up to its colon or dash."""
        text, span, key = self._text, entry.key, spot.location[-1]
        if span is None:
            return text[entry.start : entry.mark]
        body = self._outline.body(span)
        stays = self._can_stay(span, key, spot)
        written = text[body : span.end] if stays else self._writer.key(str(key), spot.is_in_flow, span.style)
        self._define(span, key, spot)
        return text[entry.start : body] + written + text[span.end : entry.mark]

    def _can_stay(self, span: Span, value: Json, spot: Spot) -> bool:
        """Whether a scalar, an alias or an empty collection says `value` as it is written."""
        if span.style == ALIAS:
            return span.anchor in self._anchors and same(self._anchors[span.anchor], value, spot.is_ordered)
        return (
            not span.parts and (self._keeps_block_scalars or span.style not in BLOCK_SCALARS) and same(span.data, value)
        )

    def _define(self, span: Span, value: Json, spot: Spot) -> None:
        """Note what a span's anchor, if it has one, stands for in the new text."""
        if span.anchor and span.style != ALIAS:
            self._anchors[span.anchor] = restored(span.data, value, spot.is_ordered)


def _joined(parts: Sequence[str]) -> str:
    """Join text, with a space after a key that has no value: the parser refuses `a:,` and `a:}`."""
    pairs = pairwise([*parts, ""])
    return "".join(part + " " * (part.endswith(":") and after.startswith((",", "}", "]"))) for part, after in pairs)
