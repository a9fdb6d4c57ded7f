"""Seeded event logs with options, and what plain Python makes of them."""

import collections
import dataclasses
import random

import pyarrow as pa

SCHEMA = pa.schema(
    {
        "user": pa.string(),
        "shop": pa.int64(),
        "ts": pa.int64(),
        "item": pa.string(),
        "stars": pa.int64(),
        "tags": pa.list_(pa.string()),
    }
)
WHERE = {
    None: lambda row: True,
    "ts % 3 <> 0": lambda row: row["ts"] is not None and row["ts"] % 3 != 0,
    "len(tags) > 0 OR item IS NULL": lambda row: bool(row["tags"]) or row["item"] is None,
}


@dataclasses.dataclass
class Case:
    table: pa.Table
    options: dict
    """Keywords of `tfs.run`, which is to write the columns as they are."""
    splits: dict
    """Each split's rows, every feature a list. With `group_by` or `shuffle`, in any order."""
    counts: dict
    """Fields of the manifest."""


def cases(count, rows=120):
    """The first has every step."""
    for seed in range(count):
        chance = random.Random(seed)
        events = [_event(chance) for _ in range(rows)]
        options = _options(chance) if seed else _EVERY_STEP
        yield Case(pa.Table.from_pylist(events, SCHEMA), options, *_expected(events, options))


def _event(chance):
    def sometimes_null(value):
        return None if chance.random() < 0.04 else value

    return {
        "user": sometimes_null(f"u{int(chance.paretovariate(0.6))}"),  # A third are u1's.
        "shop": chance.randrange(2),
        "ts": sometimes_null(chance.randrange(25)),  # Many tie.
        "item": sometimes_null(chance.choice("abcdefg")),
        "stars": sometimes_null(chance.randrange(5)),
        "tags": sometimes_null(chance.choices("xyz", k=chance.randrange(3))),
    }


_ALWAYS = {"max_bad_rows": 10**6, "allow_empty": True}
_BY_TIME = "if({} < 15, 'train', if({} < 24, 'eval', 'late'))"
_EVERY_STEP = {
    **_ALWAYS,
    "where": "ts % 3 <> 0",
    "group_by": ["user"],
    "order_by": ["ts"],
    "next": "all",
    "history": 3,
    "split": "train,eval",
    "split_by": _BY_TIME.format("next.ts", "next.ts"),
    "shuffle": True,
}


def _options(chance):
    pick = chance.choice
    options = {"where": pick(list(WHERE)), "shuffle": pick([None, True])}
    options["group_by"] = pick([None, ["user"], ["user"], ["user", "shop"]])
    options["fill"] = pick([None, {"stars": -1}, {"user": "guest", "ts": 0, "item": "?"}])
    options["limit"] = pick([None, None, 70])
    time = "ts"
    if options["group_by"]:
        options["order_by"] = pick([None, ["ts"], ["ts", "item"]])
        options["next"] = pick([None, "last", "all"])
        options["history"] = pick([1, 4] if options["next"] == "all" else [None, 2])
        time = "next.ts" if options["next"] else "ts[-1]"
    if pick([False, True]):
        options |= {"split": "train,eval", "split_by": _BY_TIME.format(time, time)}
    return {**_ALWAYS, **{name: value for name, value in options.items() if value is not None}}


def _expected(events, options):
    passes, fills = WHERE[options.get("where")], options.get("fill", {})
    counts = collections.Counter(rows_rejected=0, rows_filtered=0, examples_rejected=0)
    rows = []
    for event in events:
        if len(rows) != options.get("limit"):
            counts.update(rows_read=1, rows_filtered=not passes(event))
            rows += [event] * passes(event)
    if keys := options.get("group_by"):
        rows = _grouped(rows, keys, options.get("order_by", []), fills, counts)
        rows = _cut(rows, keys, options.get("next"), options.get("history", len(events)))
        if "next" in options:
            counts["examples"] = len(rows)
    splits = {name: [] for name in options.get("split", "data").split(",")}
    for row in rows:
        split = _split(row) if "split_by" in options else "data"
        if split in splits:
            splits[split].append({n: _feature(n, row[n], fills) for n in row})
        else:
            counts["examples_rejected" if keys else "rows_rejected"] += 1
    return splits, dict(counts)


def _grouped(events, keys, order, fills, counts):
    def values(event, names):
        return tuple(fills.get(name) if event[name] is None else event[name] for name in names)

    good = [event for event in events if None not in values(event, [*keys, *order, "ts", "stars"])]
    groups = collections.defaultdict(list)
    for event in sorted(good, key=lambda event: values(event, order)):
        groups[values(event, keys)].append(event)
    counts.update(rows_rejected=len(events) - len(good), groups=len(groups))
    return [
        {name: tuple(event[name] for event in group) for name in SCHEMA.names}
        | dict(zip(keys, key, strict=True))
        for key, group in groups.items()
    ]


def _cut(groups, keys, next, history):
    examples = []
    for group in groups:
        size = len(group["ts"])
        for end in {None: [size], "last": [size - 1], "all": range(1, size)}[next]:
            example = dict(group)
            for name in group.keys() - set(keys):
                example[name] = group[name][:end][-history:]
                if next:
                    example[f"next.{name}"] = group[name][end]
            examples.append(example)
    return examples


def _split(row):
    time = row.get("next.ts", row["ts"])
    time = time[-1] if isinstance(time, tuple) else time
    return "late" if time is None or time >= 24 else "train" if time < 15 else "eval"


def _feature(name, value, fills):
    """A tuple is a list that grouping made."""
    name = name.removeprefix("next.")
    if name == "tags":
        return [tags or [] for tags in value] if isinstance(value, tuple) else value or []
    if isinstance(value, tuple):
        return [fills.get(name, "") if each is None else each for each in value]
    value = fills.get(name) if value is None else value
    return [] if value is None else [value]


def in_one_order(rows):
    return sorted(rows, key=lambda row: repr(sorted(row.items())))
