"""Bodies of ``probe()`` that call TA-Lib, which Jesse's side of each comparison runs itself."""

TA_LIB_IDIOMS = {
    "the whole history": """
        upper, middle, lower = talib.BBANDS(c, n + 5, 1.5, nbdevdn=2, matype=talib.MA_Type.EMA)
        slow_k, _ = talib.STOCH(h, l, c, fastk_period=n)
        averages = talib.SMA(c, n)[-1] + talib.EMA(real=h, timeperiod=long)[-3] + talib.KAMA(c)[-1] + talib.T3(l)[-2]
        ranges = talib.ATR(h, l, c, n)[-1] + talib.ADX(h, l, c)[-2] + talib.CCI(h, l, c)[-1] + talib.MAX(h, n)[-2]
        return upper[-1] - lower[-2] + slow_k[-1] + averages + ranges + talib.MACD(c)[2][-1]
    """,
    "slices, which start afresh": """
        recent = self.candles[-long:]
        strength = talib.RSI(c[-30:], n)
        late = talib.EMA(c[:-2], n)[-1] + talib.EMA(c[-22:-2], n)[-2] + talib.EMA(c[5:-1], 90)[-1]
        return strength[-1] + np.mean(strength[-3:]) + talib.ATR(recent[:, 3], recent[:, 4], recent[:, 2])[-1] + late
    """,
    "other series": """
        smooth = talib.EMA(talib.RSI(c, n), 5)[-1] + talib.WMA((h + l) / 2, n)[-1] + talib.OBV(h - l, v)[-1]
        return smooth + talib.EMA(np.diff(c), 90)[-1] + talib.SMA(pd.Series(c), n).iloc[-1]
    """,
    "patterns and cycles": """
        found = talib.CDLENGULFING(o, h, l, c)[-1] // 7 + talib.CDLDOJI(o[-12:], h[-12:], l[-12:], c[-12:])[-1]
        return found + talib.HT_TRENDMODE(c[-70:])[-1]
    """,
    "a forming bar": """
        slow = self.get_candles(self.exchange, self.symbol, "2h")
        return talib.RSI(slow[:, 2], n)[-1] + talib.ATR(slow[-20:, 3], slow[-20:, 4], slow[-20:, 2], 5)[-2]
    """,
    "a period of 1 behind a guard": "talib.RSI(c, n - 6)[-1] if n > 7 else c[-1]",
    "a period with a fraction": """
        self.seen.append(self.close)
        return talib.EMA(np.array(self.seen[-30:]), n / 2)[-1] + talib.SMA(c, n / 2)[-1]
    """,
    "every element of a slice": """
        line, total = talib.KAMA(c[-60:], n), 0
        for place in range(n, len(line)):
            total += line[place] - line[place - 1] if line[place] > c[-1] else 0
        return total + np.nanmax(talib.EMA(h[-60:], n))
    """,
    **{
        f"{name} of a kept list": f"""
            self.seen.append(self.close if self.index > 2 else np.nan)
            line = talib.{name}(np.array(self.seen[-30:]), n)
            return line[-1] + np.nansum(line[: n + 3])
        """
        for name in ("SMA", "EMA", "WMA", "KAMA", "RSI", "MAX", "MIN", "SUM", "STDDEV")
    },
}
