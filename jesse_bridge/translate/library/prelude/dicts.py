"""Dicts whose keys only the run knows."""

# mypy: allow-untyped-defs, no-check-untyped-defs

from jesse_bridge.translate.library import primitives
from jesse_bridge.translate.library.prelude import stands_for


@stands_for("collections.defaultdict")
class KeyedDict:
    """Two lists in step. A search starts from the newest key, which is the likeliest."""

    def __init__(self, default_factory=None, entries=None):
        self.default_factory, self._keys, self._values = default_factory, [], []
        for key, value in (entries or {}).items():
            self._keys.append(key)
            self._values.append(value)

    def _place(self, key):
        for place in range(len(self._keys) - 1, -1, -1):
            if self._keys[place] == key:
                return place
        return -1

    def _add(self, key, value):
        primitives.push(self._keys, key)
        primitives.push(self._values, value)

    def __len__(self):
        return len(self._keys)

    def __contains__(self, key):
        return self._place(key) >= 0

    def __iter__(self):
        return self._keys

    def __getitem__(self, key):
        if (place := self._place(key)) < 0:
            if self.default_factory is None:
                raise KeyError("the key is missing")
            self._add(key, self.default_factory())
        return self._values[place]

    def __setitem__(self, key, value):
        if (place := self._place(key)) >= 0:
            self._values[place] = value
        else:
            self._add(key, value)

    def get(self, key, default=None):
        return self._values[place] if (place := self._place(key)) >= 0 else default

    def setdefault(self, key, default=None):
        if (place := self._place(key)) < 0:
            self._add(key, default)
        return self._values[place]

    def pop(self, key, *default):
        if (place := self._place(key)) < 0:
            if not default:
                raise KeyError("the key is missing")
            return default[0]
        self._keys.pop(place)
        return self._values.pop(place)

    def update(self, entries):
        for key, value in entries.items():
            self[key] = value

    def clear(self):
        self._keys.clear()
        self._values.clear()

    def keys(self):
        return self._keys

    def values(self):
        return self._values

    def items(self):
        return zip(self._keys, self._values, strict=False)
