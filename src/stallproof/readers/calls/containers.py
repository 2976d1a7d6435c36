"""Lists, queues and dictionaries: reading, writing and going through them."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from stallproof.readers.calls.machine import Machine
from stallproof.readers.calls.tasks import PythonTask
from stallproof.readers.calls.values import (
    ABSENT,
    CONTENT,
    EMPTY,
    MAX_POSSIBILITIES,
    NONE,
    SECOND_REQUEST,
    UNKNOWN,
    Arguments,
    Atom,
    Class,
    Const,
    Dictionary,
    IncomingRequest,
    Items,
    Listing,
    Object,
    UnknownValue,
    Value,
    const,
    derived,
    entries_of,
    items_of,
    join,
    only,
    present,
)

OTHER_KEYS = "<keys>"  # a dictionary's keys that are no constants, such as futures


def iterate(m: Machine, value: Value) -> Items:
    found = [_iterate(m, atom) for atom in value if atom != Const(None)]
    if m.batch_of_two:
        m.answers.batch_is_listed |= any(SECOND_REQUEST in item for items in found for item in items.values)
    if len(found) == 1:
        return found[0]
    return Items(tuple(dict.fromkeys(item for items in found for item in items.values)), exact=False)


def _iterate(m: Machine, atom: Atom) -> Items:
    m.spend()
    if isinstance(atom, Listing):
        return items_of(atom)
    if isinstance(atom, Dictionary):
        return _view(m, atom, "keys")
    if isinstance(atom, PythonTask):
        return iterate(m, m.result_of(atom))
    if isinstance(atom, Class) and atom.library_base.startswith("enum."):
        return Items(tuple(v for v in atom.cells.values() if isinstance(only(v), str)))
    if isinstance(atom, Object) and atom.fields:
        return Items(tuple(m.attribute((atom,), name) for name in atom.fields))
    if isinstance(atom, Object):
        inner = m.call(m.attribute((atom,), "__iter__"), Arguments())
        if atom not in inner:
            return iterate(m, inner)
        m.exposed[atom] = None
    return Items((derived((atom,)),), exact=False)


@contextmanager
def looping(m: Machine, items: Items) -> Iterator[None]:
    """Keeps track of whether the code is at work on one incoming request or on the whole batch."""
    atoms = join(items.values)
    paired = [part for atom in atoms if isinstance(atom, Listing) for part in join(items_of(atom).values)]
    over_requests = any(isinstance(atom, IncomingRequest) for atom in (*atoms, *paired))
    m.past_requests &= not over_requests
    yield
    m.past_requests |= over_requests


def any_item(items: Items) -> Value:
    return join(items.values) or UNKNOWN


def concatenated(first: Items, second: Items) -> Items:
    values = first.values + second.values
    if first.exact and second.exact and len(values) <= MAX_POSSIBILITIES:
        return Items(values)
    return Items((join(values),) if values else (), exact=False)


def pair(m: Machine, *values: Value) -> Value:
    return m.heap.listing(Items(values))


def look_up(dictionary: Dictionary, key: Value) -> Value:
    """What may lie under a key, with `ABSENT` among it if there may be nothing."""
    under_any_key = present(dictionary.cells.get(CONTENT, ()))
    found = []
    for atom in key:
        if not isinstance(atom, Const):
            found += [*entries_of(dictionary)[0].values(), under_any_key, EMPTY]
        elif ABSENT in (value := dictionary.cells.get(atom, EMPTY)):
            found += [value, under_any_key]
        else:
            found.append(value)
    return join(found)


def get_item(m: Machine, owner: Atom, key: Value) -> Value:
    index = only(key)
    if isinstance(owner, Dictionary):
        found = look_up(owner, key)
        if found == EMPTY and index is not ABSENT and m.handlers[-1][1]:
            m.throw()
        m.risky_lookups += ABSENT in found
        return present(found) or (derived(key) if index is ABSENT else (UnknownValue(f"the missing key {index!r}"),))
    if isinstance(owner, Listing) or (isinstance(owner, Object) and owner.fields):
        items = _iterate(m, owner)
        picks = [atom.value if isinstance(atom, Const) else None for atom in key]
        within = [i for i in picks if isinstance(i, int) and -len(items.values) <= i < len(items.values)]
        if items.exact and len(within) == len(picks):
            return join(items.values[i] for i in within)
        m.risky_lookups += 1
        return any_item(items)
    m.risky_lookups += 1
    if isinstance(owner, Object):
        return m.call(m.attribute((owner,), "__getitem__"), Arguments((key,)))
    return (owner,) if isinstance(owner, Class) else derived((owner,))


def set_item(m: Machine, owner: Dictionary | Listing, key: Value, value: Value) -> None:
    index = only(key)
    if isinstance(owner, Listing):
        items = items_of(owner)
        changed = list(items.values)
        if items.exact and isinstance(index, int) and -len(changed) <= index < len(changed):
            changed[index] = value
            m.heap.store(owner, CONTENT, (Items(tuple(changed)),))
        else:
            m.heap.store(owner, CONTENT, (concatenated(items, Items((value,), exact=False)),))
    elif index is not ABSENT:
        m.heap.store(owner, key[0], value)
    else:
        for cell in [atom if isinstance(atom, Const) else CONTENT for atom in key]:
            m.heap.store(owner, cell, join([owner.cells.get(cell, EMPTY), value]))
        if others := tuple(atom for atom in key if not isinstance(atom, Const)):
            m.heap.store(owner, OTHER_KEYS, join([owner.cells.get(OTHER_KEYS, ()), others]))


def update(m: Machine, dictionary: Dictionary, other: Value) -> None:
    def take(atom: Atom) -> Value:
        if isinstance(atom, Dictionary):
            for key in entries_of(atom)[0]:
                value = atom.cells[key]
                kept = dictionary.cells.get(key, EMPTY) if ABSENT in value else ()
                m.heap.store(dictionary, key, join([kept, present(value)]))
            if loose := present(atom.cells.get(CONTENT, ())):
                _overwrite_any(m, dictionary, loose)
        elif isinstance(atom, Listing) and (items := items_of(atom)).exact:
            for item in items.values:
                set_item(m, dictionary, *unpack(m, item, 2))
        elif atom != Const(None):
            _overwrite_any(m, dictionary, unpack(m, any_item(_iterate(m, atom)), 2)[1])
        return NONE

    m.each(other, take)


def _overwrite_any(m: Machine, dictionary: Dictionary, value: Value) -> None:
    """After `defaults.update(unknown)`, what is left of the defaults is a guess."""
    for key, old in entries_of(dictionary)[0].items():
        m.heap.store(dictionary, key, join([tuple(atom for atom in old if not isinstance(atom, Const)), value]))
    set_item(m, dictionary, UNKNOWN, value)


def new_dictionary(m: Machine, *parts: Value) -> Dictionary:
    made = m.heap.new(Dictionary())
    for part in parts:
        update(m, made, part)
    return made


def keywords(m: Machine, arguments: Arguments) -> Value:
    cells: dict[Hashable, Value] = {Const(name): value for name, value in arguments.named.items()}
    return m.heap.dictionary(cells | ({CONTENT: arguments.rest} if arguments.rest else {}))


def unpack(m: Machine, value: Value, count: int, star: int | None = None) -> list[Value]:
    """`star` is the position of the target that takes all the rest."""
    rows = []
    for atom in value or UNKNOWN:
        items = _iterate(m, atom)
        spare = len(items.values) - count
        fits = items.exact and (spare == 0 if star is None else spare >= -1)
        row = list(items.values) if fits else [any_item(items)] * count
        if star is not None:
            taken = slice(star, star + 1 + spare * fits)
            row[taken] = [m.heap.listing(Items(tuple(row[taken]), fits))]
        rows.append(row)
    return [join(column) for column in zip(*rows, strict=True)]


def contains(m: Machine, owner: Atom, item: Value) -> Value:
    if not all(isinstance(atom, Const) for atom in item):
        return derived(item)
    if isinstance(owner, Dictionary):
        found = look_up(owner, item)
        return const(False) if found == EMPTY else derived(found) if ABSENT in found else const(True)
    items = _iterate(m, owner)
    if items.exact and all(only(value) is not ABSENT for value in items.values):
        return join(const((atom,) in items.values) for atom in item)
    return derived((owner,))


def _view(m: Machine, dictionary: Dictionary, name: str) -> Items:
    entries, exact = entries_of(dictionary)
    rows: list[tuple[Value, Value]] = [((key,), value) for key, value in entries.items()]
    if loose := present(dictionary.cells.get(CONTENT, ())):
        rows.append((present(dictionary.cells.get(OTHER_KEYS, ())) or UNKNOWN, loose))
    m.spend(len(rows))
    return Items(tuple(k if name == "keys" else v if name == "values" else pair(m, k, v) for k, v in rows), exact)


def dictionary_method(m: Machine, dictionary: Dictionary, name: str, arguments: Arguments) -> Value:
    if name in ("keys", "values", "items"):
        return m.heap.listing(_view(m, dictionary, name))
    if name == "copy":
        return (new_dictionary(m, (dictionary,)),)
    if name == "update":
        update(m, dictionary, arguments.get(0, default=NONE))
        update(m, dictionary, keywords(m, arguments))
        return NONE
    if name in ("get", "pop", "setdefault"):
        key = arguments.get(0, default=UNKNOWN)
        found = look_up(dictionary, key)
        result = join([present(found), arguments.get(1, default=NONE) if ABSENT in found else ()])
        if name == "setdefault":
            set_item(m, dictionary, key, result)
        elif name == "pop":
            remove(m, dictionary, key)
        return result
    remove(m, dictionary, UNKNOWN)
    return pair(m, UNKNOWN, present(look_up(dictionary, UNKNOWN)) or UNKNOWN)


def remove(m: Machine, owner: Dictionary | Listing, key: Value) -> None:
    if isinstance(owner, Listing):
        m.heap.store(owner, CONTENT, (Items(items_of(owner).values, exact=False),))
    elif only(key) is not ABSENT:
        m.heap.store(owner, key[0], EMPTY)
    else:
        for known, value in entries_of(owner)[0].items():
            m.heap.store(owner, known, (*value, ABSENT))


def listing_method(m: Machine, listing: Listing, name: str, arguments: Arguments) -> Value:
    items, first = items_of(listing), arguments.get(0, "item", UNKNOWN)
    if name in ("append", "add", "put", "put_nowait", "appendleft", "insert"):
        added = Items((arguments.get(1, default=UNKNOWN) if name == "insert" else first,), name in ("append", "add"))
    elif name in ("extend", "update"):
        added = iterate(m, first)
    elif name == "copy":
        return m.heap.listing(items)
    elif name == "pop" and items.exact and items.values and (end := only(arguments.get(0, "", const(-1)))) in (0, -1):
        m.heap.store(listing, CONTENT, (Items(items.values[:-1] if end else items.values[1:]),))
        return items.values[-1 if end else 0]
    elif name == "remove" and items.exact and only(first) is not ABSENT and first in items.values:
        position = items.values.index(first)
        m.heap.store(listing, CONTENT, (Items(items.values[:position] + items.values[position + 1 :]),))
        return NONE
    else:
        m.risky_calls += 1
        m.task.waits_blindly |= listing.is_queue and name in ("get", "join")
        remove(m, listing, UNKNOWN)
        return any_item(items) if name in ("pop", "popleft", "get", "get_nowait") else UNKNOWN
    m.heap.store(listing, CONTENT, (concatenated(items, added),))
    return NONE
