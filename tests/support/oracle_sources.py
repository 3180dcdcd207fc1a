"""The oracle's `for_each` with `pages` or `more`, whose items are not all known when it starts.

- The next page *must* be on its way when the window has room and no item waits. It *may* be as soon as only items of
  the latest page wait.
- Listed items go before those that results gave. An item is dropped if one with its key has been opened.
- A page that fails lets the items that were listed before it finish, and then fails the split. If the join has
  fired by then, it is tolerated like any late failure.
"""

from math import inf

from support.oracle_splits import Opening
from support.random_steps import without_messages

from fanfold.expr import ExpressionError, compile_expression, compile_template


class OpenEnded(Opening):
    def __init__(self, owner, split, input):
        self.listed, self.found, self.keys = [], [], []
        self.cursors, self.fetching, self.error = [None], None, None
        self.count = self.latest_size = 0
        super().__init__(owner, split, input)
        self.has_pages_left = "pages" in self.settings

    def list_items(self):
        self.size = self.settings.get("batch", 1)
        self.limit = self.settings.get("limit", inf)
        if "items" in self.settings:
            self.listed = list(self.list_from(self.settings["items"]))
        else:
            self.listed = list(range(self.settings.get("range", 0)))
        return []

    def value_of(self, expression, **given):
        return self.owner.evaluate(self.split, compile_expression(expression), self.input, **given)

    def list_from(self, expression, **given):
        if not isinstance(items := self.value_of(expression, **given), list):
            raise ExpressionError("not a list")
        return items

    def fill_window(self, room):
        if self.fetching and self.fetching[0] <= self.world.now and self.world.may_move():
            self.take_page()
        while self.is_repeating and len(self.open) < room and self.has_next() and self.world.may_move():
            self.open_next()
        if not self.is_repeating:
            return
        if self.has_pages_left and not self.fetching:
            address = f"{self.owner.prefix}{self.split}/pages.{len(self.cursors)}"
            must = len(self.open) < room and len(self.listed) < self.size and not self.is_at_limit()
            may = len(self.listed) // self.size <= -(-self.latest_size // self.size)
            is_asked = self.world.asked_at.get(address, inf) <= self.world.now + 1e-9
            if (must or (may and is_asked)) and self.world.may_move():
                self.world.seen["page fetched ahead"] += bool(self.listed)
                self.fetch(address)
        if len(self.open) < room and not self.has_next():
            self.end_if_none_is_left()

    def is_at_limit(self):
        return "more" in self.settings and len(self.items) == self.limit

    def fetch(self, address):
        step = self.settings["pages"]["step"]
        arguments = self.owner.evaluate(self.split, compile_template(step["args"]), self.input, cursor=self.cursors[-1])
        seconds, *rest = self.owner.make_call(address, step, without_messages(arguments))
        self.fetching = (self.world.now + seconds, *rest)
        self.world.alarms.append(self.world.now + seconds)

    def take_page(self):
        (_, page, self.error, _), self.fetching = self.fetching, None
        pages, given = self.settings["pages"], {"page": page, "cursor": self.cursors[-1]}
        try:
            if not self.error:
                items, cursor = self.list_from(pages["items"], **given), self.value_of(pages["next"], **given)
                if cursor is not None and cursor in self.cursors:
                    self.world.seen["cursor seen before"] += 1
                    raise ExpressionError("the pages go round")
        except ExpressionError:
            self.error = "ExpressionError"
        if self.error:
            self.world.seen["page fails with items open" if self.open else "page fails"] += 1
            self.world.broken_listings.add(self.owner.prefix + self.split)
            self.has_pages_left = False
            return
        if "more" not in self.settings:
            items = items[: min(len(items), self.limit - self.count)]
            self.count += len(items)
        self.listed += items
        self.cursors.append(cursor)
        self.latest_size = len(items)
        self.has_pages_left = cursor not in (None, "") and self.count < self.limit
        self.world.seen["empty page"] += self.has_pages_left and not items

    def has_listed(self):
        """Only the last batch of a listing that has ended may be short."""
        return len(self.listed) >= (self.size if self.has_pages_left or self.error else 1)

    def has_next(self):
        return not self.is_at_limit() and (self.has_listed() or (self.found and not self.error))

    def open_next(self):
        if self.has_listed():
            taken, self.listed = self.listed[: self.size], self.listed[self.size :]
            item = taken if "batch" in self.settings else taken[0]
        else:
            item = self.found.pop(0)
            self.world.seen["found item"] += 1
        if "more" in self.settings:
            key = self.value_of(self.settings.get("key", "$item"), item=lambda: item)
            if key in self.keys:
                self.world.seen["item seen before"] += 1
                return
            self.keys.append(key)
        self.items.append(item)
        if self.account and not self.account.is_over:
            self.account.states.append("unfinished")
        self.open_branch(len(self.items) - 1)

    def end_if_none_is_left(self):
        if self.is_at_limit():
            self.world.seen["limit on more"] += bool(self.found)
        elif self.error:
            if not self.open and self.world.may_move():
                self.fail()
            return
        elif self.has_pages_left or self.listed or self.found or ("more" in self.settings and self.open):
            return
        if self.world.may_move():
            self.stop(lambda _: False)
            if self.account:
                self.account.is_total_known = True

    def fail(self):
        if self.join and self.join not in self.owner.waiting:
            self.world.seen["page fails after the join"] += 1
            self.stop(lambda _: False)
            return
        account, self.account = self.account, None
        if account and account.is_beyond_tolerance(is_final=True):
            self.owner.lost += account.all_causes()
        self.give_up()
        self.owner.fail(self.split, self.error)

    def review(self, number, branch):
        if "more" not in self.settings or not branch.has_ended():
            return super().review(number, branch)
        if not self.world.may_move():
            return None
        if not branch.lost:
            self.look_for_more(branch)
        return self.take_in(number, branch)

    def look_for_more(self, branch):
        more = compile_expression(self.settings["more"])
        try:
            lists = [branch.evaluate(self.split, more, result) for _, result in branch.results()]
            if not all(items is None or isinstance(items, list) for items in lists):
                raise ExpressionError("not a list")
        except ExpressionError:
            self.world.seen["more fails"] += 1
            branch.lost.append(branch.cause(self.split, "ExpressionError"))
        else:
            self.world.seen["more beside a tolerated failure"] += any(lists) and self.has_tolerated()
            self.found += [item for items in lists for item in items or ()]

    def has_tolerated(self):
        return bool(self.account.causes) and not self.account.is_beyond_tolerance(is_final=True)

    def stop(self, is_meant):
        self.give_up()
        super().stop(is_meant)

    def give_up(self):
        self.is_repeating = False
        if self.fetching:
            self.world.seen["page cancelled"] += 1
            self.fetching[3][3], self.fetching = self.world.now, None
