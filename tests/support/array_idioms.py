"""Idioms that treat arrays and lists as values. Each is the body of a probe, as in ``idioms``."""

LISTS = {
    "levels are pruned, added and searched": """
        self.seen = [level for level in self.seen if level < self.close]
        if self.low > l[-2]:
            self.seen.append(l[-2])
        near = min(self.seen, key=lambda level: abs(level - self.low), default=0)
        return near + len(self.seen) + any(self.low <= level for level in self.seen) + (l[-3] in self.seen)
    """,
    "zones are changed in a loop": """
        self.seen.append({"top": self.high, "bottom": self.low, "touches": 0, "side": "up" if up else "down"})
        for zone in self.seen[:-1]:
            if zone["bottom"] <= self.close <= zone["top"]:
                zone["touches"] += 1
                zone["last"] = self.index
        self.seen = [zone for zone in self.seen if zone["touches"] < 3][-n:]
        best = max(self.seen, key=lambda zone: zone["touches"])
        return best["top"] + best.get("last", -1) + sum(zone["touches"] for zone in self.seen if zone["side"] == "up")
    """,
    "a record has two names": """
        if up:
            self.kept = Tracker(self.close)
            self.seen.append(self.kept)
        for tracker in self.seen:
            tracker.add(1)
        return self.kept.add(0.5) + self.seen[0].total if self.kept else 0
    """,
    "removing from a copy's loop": """
        self.seen.append({"price": self.close, "born": self.index})
        for gap in self.seen[:]:
            if gap["price"] > self.high or self.index - gap["born"] > n:
                self.seen.remove(gap)
        return sum(place * gap["born"] for place, gap in enumerate(reversed(self.seen)))
    """,
    "removing from the list that is looped over skips": """
        self.seen += [self.high, self.low]
        for level in self.seen:
            if level > self.close:
                self.seen.remove(level)
        return len(self.seen) + sum(self.seen)
    """,
    "insert, pop, del and reverse": """
        self.seen.insert(self.index % 4 - 2, self.close)
        self.seen.extend([self.low, self.high])
        taken = self.seen.pop(self.index % 3 - 1)
        if len(self.seen) > 9:
            del self.seen[2]
            del self.seen[:2]
            self.seen[1:3] = [1.5]
            self.seen.reverse()
        return taken + sum(place * value for place, value in enumerate(self.seen + [2]))
    """,
    "sorting is stable": """
        self.seen.append((self.index % 3, self.close))
        self.seen.sort(key=lambda pair: pair[0], reverse=True)
        cheapest = sorted(self.seen, key=lambda pair: pair[1])[0]
        return self.seen[0][1] + self.seen[-1][1] / 3 + cheapest[0] + sorted(price for _, price in self.seen)[-1] / 7
    """,
    "a ladder kept in order": """
        bisect.insort(self.seen, self.close)
        place = bisect.bisect_left(self.seen, self.open)
        return place + np.median(self.seen) + np.std(self.seen) + np.argmax(self.seen)
    """,
    "a set and a deque": """
        hit = self.vars.setdefault("hit", set())
        hit.add(int(self.close) // 200)
        hit.discard(int(self.open) // 200 + 1)
        self.recent.appendleft(self.close)
        return len(hit) + (int(self.low) // 200 in hit) + self.recent[-1] + len({int(x) // 99 for x in self.recent})
    """,
    "lists in a dict": """
        book = self.vars.setdefault("book", {"up": [], "down": []})
        book["up" if up else "down"].append(self.volume)
        return sum(len(side) * np.mean(side[-3:]) for side in book.values() if side)
    """,
    "lists in records": """
        for cluster in self.seen:
            if abs(cluster["prices"][0] - self.close) < 150:
                cluster["prices"].append(self.close)
                break
        else:
            self.seen.append({"prices": [self.close]})
        return sum(np.mean(cluster["prices"]) * len(cluster["prices"]) for cluster in self.seen) / 1000
    """,
    "a dict with prices as its keys": """
        touches = self.vars.setdefault("touches", {})
        level = round(float(self.close), -2)
        touches[level] = touches.get(level, 0) + 1
        if touches[level] > 3:
            del touches[level]
        return max(touches, key=touches.get, default=0) + sum(key * count for key, count in touches.items()) / 999
    """,
    "a profile of volume": """
        profile, sides = {}, defaultdict(list)
        for bar in self.candles[-long:]:
            price = int(bar[2] // 100)
            profile[price] = profile.get(price, 0) + bar[5]
            sides[bool(bar[2] > bar[1])].append(bar[5])
        busiest = sorted(profile.items(), key=operator.itemgetter(1))[-1][0]
        return busiest + len(profile) + sum(sides[True]) + np.histogram(c[-long:], 5, weights=v[-long:])[0][2]
    """,
    "dataclasses and copies": """
        self.seen.append(Zone(self.high))
        for zone in self.seen[-3:]:
            zone.prices.append(self.close)
        twin, plain = copy.copy(self.seen[0]), copy.deepcopy({"prices": self.seen[0].prices})
        twin.top += 1
        plain["prices"].append(1)
        highest = heapq.nlargest(2, self.seen, key=operator.attrgetter("top"))[-1]
        return twin.top + self.seen[0].top + len(highest.prices) + len(plain["prices"]) + len(twin.prices)
    """,
    "kept arrays": """
        ring, lows = self.vars.setdefault("ring", np.zeros(5)), self.vars.get("lows", np.array([]))
        ring[self.index % 5] = self.close
        lows = np.append(lows[lows < self.low], self.low)
        self.vars["lows"] = np.delete(lows, 0) if len(lows) > 4 else lows
        return ring.mean() + self.vars["lows"].sum()
    """,
    "stored candles": """
        self.seen.append(self.current_candle)
        old, self.kept = self.kept, self.candles
        bars = np.array(self.seen[-n:])
        return bars[:, 3].max() + self.seen[0][2] + (old[-2, 4] + len(old) + old[-5:, 5].sum() if self.index else 0)
    """,
    "swings of the whole history": """
        peaks = [(i, h[i]) for i in range(2, len(h) - 2) if h[i] == max(h[i - 2 : i + 3])]
        return peaks[-1][1] + peaks[-2][0] + len(peaks)
    """,
    "an indicator of a kept list": """
        self.seen.append(self.volume)
        if len(self.seen) <= n:
            return 0
        kept = np.array(self.seen)
        return ta.sma(kept, n) + ta.ema(kept, n) + ta.wma(kept, 4) + ta.stddev(kept, 3) + ta.rsi(kept, 5)
    """,
    "all trades and balances": """
        worst = min((trade.pnl for trade in self.trades), default=0)
        return worst + sum(trade.pnl for trade in self.trades) + self.daily_balances[-1] + len(self.daily_balances)
    """,
}

ARRAYS = {
    "filled from its own last element": """
        level = np.empty_like(c)
        level[0] = c[0]
        for i in range(1, len(c)):
            level[i] = level[i - 1] + (c[i] - level[i - 1]) / n
        return level[-1] + level[-3] / 7 + ta.sma(level, 4)
    """,
    "bands that ratchet": """
        spans = ta.atr(self.candles, n, sequential=True)
        floor, side = (h + l) / 2 - spans, np.ones(len(c), dtype=int)
        for i in range(n + 1, len(c)):
            if c[i - 1] > floor[i - 1]:
                floor[i] = max(floor[i], floor[i - 1])
            side[i] = 1 if c[i] > floor[i - 1] else -1 if c[i] < l[i - 1] else side[i - 1]
        return floor[-1] + side[-2]
    """,
    "a list filled from its own last element": """
        opens = [(o[0] + c[0]) / 2]
        for i in range(1, len(c)):
            opens.append((opens[-1] + (o[i - 1] + c[i - 1]) / 2) / 2)
        return opens[-1] + opens[-2] / 3
    """,
    "filled on a slice": """
        recent = c[-long:]
        line = np.full(len(recent), np.nan, dtype=float)
        line[n - 1] = recent[:n].mean()
        for i in range(n, len(recent)):
            line[i] = (line[i - 1] * (n - 1) + recent[i]) / n
        return line[-1] + np.nanmin(line)
    """,
    "filled from bars that are not its own": """
        ahead, gaps = np.zeros(len(c)), np.zeros(len(c))
        for i in range(len(c) - 1):
            ahead[i] = c[i + 1]
            gaps[i] = c[i] - c[-1]
        return ahead[-2] + ahead[-1] + gaps[-4] + gaps[0]
    """,
    "a running value on a larger timeframe": """
        big = self.get_candles(self.exchange, self.symbol, "2h")
        balance = 0.0
        for bar in big:
            balance = 0.8 * balance + (bar[5] if bar[2] > bar[1] else -bar[5])
        return balance + np.cumsum(big[:, 5])[-2] / 1000
    """,
    "running sums and peaks": """
        sums, peaks = np.cumsum(np.insert(c, 0, 0)), np.maximum.accumulate(h)
        vwap = np.cumsum(c * v) / np.cumsum(v)
        return (sums[n:] - sums[:-n])[-1] / n + peaks[-1] + vwap[-2] + np.cumprod(c[-n:] / o[-n:])[-1]
    """,
    "the whole history reduced": "np.mean(c) + np.std(c) + h.max() + np.argmin(l) + sum(v) / 1e3 + max(o)",
    "masks of the whole history": """
        line = ta.sma(self.candles, n, sequential=True)
        rises = np.where(c > o)[0]
        return line[~np.isnan(line)][-2] + rises[-1] + len(rises) + c[rises[-3:]].sum() + v[c < o][-n:].mean()
    """,
    "a mask of the day's bars": """
        today = self.candles[self.candles[:, 0] >= self.time - self.time % 86_400_000 - 3_600_000]
        return np.sum(today[:, 2] * today[:, 5]) / np.sum(today[:, 5]) + today[0, 1]
    """,
    "assignment through masks and slices": """
        gains = np.diff(c, prepend=c[0])
        gains[gains < 0] = 0
        moves = np.zeros(len(c))
        moves[1:] = c[1:] - c[:-1]
        last = v[-6:].copy()
        last[::2] *= 2
        return gains[-n:].mean() + moves[-2] + last.sum()
    """,
    "joined arrays": """
        before = np.concatenate(([np.nan], c[:-1]))
        spans = np.maximum.reduce([h - l, np.abs(h - before), np.abs(l - before)])
        padded = jh.same_length(c, np.diff(c))
        return spans[-n:].mean() + padded[-2] + np.append(c[-long:], self.high)[-2:].sum() + jh.np_shift(c, 2)[-1]
    """,
    "windows": """
        means = np.convolve(c, np.ones(n) / n, mode="valid")
        tops = np.lib.stride_tricks.sliding_window_view(h, 5).max(axis=1)
        return means[-2] + tops[-1] + len(means) + np.mean([h[-3:], l[-3:]], axis=0)[0] + utils.streaks(c)[-1]
    """,
    "long sorts": "np.percentile(v[-250:], 70) + np.argsort(v[-6:])[-1] + len(np.unique(c[-30:] // 100))",
    "fits of many lengths": """
        best = max(range(10, 200, 20), key=lambda bars: abs(np.corrcoef(np.arange(bars), c[-bars:])[0, 1]))
        return best + np.polyfit(range(long), c[-long:], 1)[1] + np.cov(c[-n:], o[-n:])[0, 1] / 100
    """,
    "the start of an average": """
        line = ta.ema(self.candles, long, sequential=True)
        return line[1] + ta.ema(line, 5) + ta.sma(line, 9) + np.cumsum(line)[-1] / 100
    """,
    "scipy": """
        from scipy import signal, stats
        fit, (_, opens, *_) = stats.linregress(np.arange(n), c[-n:]), self.candles.T
        peaks = signal.argrelextrema(h[-long:], np.greater, order=2)[0]
        ranks = stats.percentileofscore(v[-20:], v[-1]) + stats.zscore(c[-9:])[-1]
        return fit.slope + fit.rvalue + fit.stderr + peaks[-1] + ranks + np.gradient(opens[-5:])[-2]
    """,
    "spaced weights": "np.dot(np.linspace(0.5, 1, n), c[-n:]) + np.arange(0, 1, 0.25).sum() + utils.np.ones(3).sum()",
}

PANDAS = {
    "rolling": """
        closes = pd.Series(c)
        window = closes.rolling(window=long)
        spread = (closes - window.mean()) / window.std()
        return spread.iloc[-1] + window.max().shift(1).iloc[-2] + closes.rolling(400, min_periods=2).mean().values[-1]
    """,
    "rolling on a slice": """
        volumes = pd.Series(v[-30:])
        twice = volumes.rolling(n).mean().rolling(3).sum()
        return twice.iloc[-1] + twice.isna().sum() + volumes.rolling(5).median().iloc[-2] + volumes.tail(4).std()
    """,
    "exponential means": """
        closes = pd.Series(c)
        line = closes.ewm(span=n, adjust=False).mean() - closes.ewm(com=long).mean()
        gappy = closes.where(closes > pd.Series(o)).ewm(alpha=0.3, min_periods=3).mean()
        return line.ewm(halflife=3).mean().iloc[-1] + gappy.iloc[-1] + pd.Series(c[-long:]).ewm(span=9).mean().iloc[-1]
    """,
    "a strength index by hand": """
        change = pd.Series(c).diff()
        gain, loss = change.clip(lower=0).rolling(n).mean(), (-change.where(change < 0, 0)).rolling(n).mean()
        return (100 - 100 / (1 + gain / loss)).fillna(50).iloc[-1] + pd.Series(c).pct_change(3).abs().iloc[-1]
    """,
    "a frame": """
        frame = pd.DataFrame(self.candles, columns=["time", "open", "close", "high", "low", "volume"])
        parts = [frame.high - frame.low, (frame["high"] - frame["close"].shift()).abs()]
        frame["span"] = pd.concat(parts, axis=1).max(axis=1).rolling(n).mean()
        last = frame.iloc[-1]
        traded = frame["volume"].cumsum().iloc[-1] / 1e3
        return last["span"] + last.close + traded + np.log(frame["low"]).cummin().iloc[-1]
    """,
    "a centred window and a mask": """
        frame = pd.DataFrame({"high": h, "close": c})
        frame["peak"] = 0
        frame.loc[frame["high"] == frame["high"].rolling(5, center=True).max(), "peak"] = 1
        return frame["peak"].tail(long).sum() + frame.loc[frame["peak"] == 1, "high"].iloc[-1]
    """,
    "Jesse's frame": """
        frame = utils.numpy_candles_to_dataframe(self.candles[-long:])
        return frame["close"].rolling(n).apply(lambda x: x[-1] - x[0], raw=True).iloc[-1] + frame.tail(3)["low"].min()
    """,
}

ROWS = {
    "Heikin-Ashi candles, in a copy": """
        candles = self.candles[-long:]
        smooth = candles.copy()
        smooth[:, 2] = (candles[:, 1] + candles[:, 2] + candles[:, 3] + candles[:, 4]) / 4
        for i in range(1, len(smooth)):
            smooth[i, 1] = (smooth[i - 1, 1] + smooth[i - 1][2]) / 2
            smooth[i][3] = max(candles[i, 3], smooth[i, 1], smooth[i, 2])
        smooth[:, 4] = np.minimum(candles[:, 4], np.minimum(smooth[:, 1], smooth[:, 2]))
        line = ta.ema(smooth, n, sequential=True)
        return smooth[-1, 2] - smooth[-2][1] + np.max(smooth[-5:, 3]) + smooth[-1, 4] + line[-1]
    """,
    "rows filled one by one": """
        rows = np.zeros((len(c), 3))
        rows[0] = [o[0], c[0], 1]
        for i in range(1, rows.shape[0]):
            rows[i, :2] = (rows[i - 1, 0] + rows[i - 1, 1]) / 2, c[i]
            rows[i, -1] += v[i]
        blank = np.zeros_like(self.candles[-5:])
        blank[1:3, 2] = 7
        return rows[-1, 0] + rows[-2].sum() + rows.ndim + blank.shape[1] + blank[:, 2].sum()
    """,
    "a row is a view": """
        rows = np.copy(self.candles[-40:])
        rows[:, 2] = self.candles[-40:, 1:5].mean(axis=1)
        last, first = rows[-1], rows[0].copy()
        rows[-1, 1], rows[0, 1], last[3] = 3, 4, 5
        rows[1] = rows[-1]
        for row in rows[-3:]:
            row[5] *= 2
        return last[1] + first[1] + rows[-1, 3] + rows[1].sum() + rows[-2][2 + self.index % 4] + rows[:, 1:3].max()
    """,
    "an array is changed ahead of its own loop": """
        chain = np.array(c[-40:])
        for place, value in enumerate(chain):
            if place < 39:
                chain[place + 1] = value + 1
        return chain[-1]
    """,
    **{
        f"{values} is changed ahead of {loop}": f"""
            chain = {values}
            def put(place, value):
                chain[min(place + 1, len(chain) - 1)] = value + 1
            for place, value in {loop}:
                put(place, value)
            return chain[-1] + chain[-2]
        """
        for values, loop in (
            ("np.array(c[-40:])", "enumerate(chain[:-1])"),
            ("np.array(c[-6:])", "enumerate(reversed(chain))"),
            ("[c[-1], h[-2], l[-3], o[-4]]", "enumerate(chain)"),
            ("[c[-1], h[-2], l[-3], o[-4]]", "enumerate(chain[:])"),
            ("list(c[-40:])", "zip(range(50), chain)"),
        )
    },
    "padding": """
        early, both = np.pad(np.diff(c), (1, 0), constant_values=np.nan), np.pad(c[-n:], 2, "edge")
        return early[-2] + np.isnan(early[0]) + both[1] + both[-2] + len(both) + np.pad(h[-3:], (0, 1))[-1]
    """,
    "columns side by side": """
        rows = np.column_stack((np.arange(len(c)), o, (h + l) / 2, h, l, v))
        return rows[-1, 0] + rows[-2][2] + np.mean(rows[-n:, 3]) + ta.sma(rows, n, "hl2", True)[-2]
    """,
    "every element of an indicator of a long slice": """
        line, rises = ta.ema(self.candles[-250:], n, "high", sequential=True), 0
        for place in range(1, len(line)):
            rises += line[place] > line[place - 1]
        return rises + line[3]
    """,
}

ARRAY_IDIOMS = LISTS | ARRAYS | ROWS | {f"pandas: {name}": body for name, body in PANDAS.items()}
