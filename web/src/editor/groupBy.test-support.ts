// Gives tests `Map.groupBy`, which every supported browser has and Node 20 lacks.

Map.groupBy ??= <Key, Item>(items: Iterable<Item>, keyOf: (item: Item, place: number) => Key) => {
  const groups = new Map<Key, Item[]>();
  [...items].forEach((item, place) => {
    const key = keyOf(item, place);
    groups.set(key, [...(groups.get(key) ?? []), item]);
  });
  return groups;
};
