// The zoomable price chart. Its data is made by prices.py, and is only ever shown as text.
{
  const { CandlestickSeries, CrosshairMode, createChart, createSeriesMarkers } = LightweightCharts;
  const [GREEN, RED, GREY, MUTED, RULE] = ["#0f7b5f", "#c2362f", "#98a2b1", "#5b6676", "#eef1f5"];
  const part = (name) => document.getElementById(`price-${name}`);
  const markets = JSON.parse(part("data").textContent);
  const colourOf = (trade) => (trade.profit < 0 ? RED : GREEN);
  let market, bars, trades, chosen;

  part("tools").hidden = part("chart").hidden = false;
  const chart = createChart(part("chart"), {
    autoSize: true,
    layout: { textColor: MUTED },
    grid: { vertLines: { visible: false }, horzLines: { color: RULE } },
    crosshair: { mode: CrosshairMode.Normal },
    handleScroll: { vertTouchDrag: false },
    localization: { locale: "en-GB" },
    rightPriceScale: { borderVisible: false },
    timeScale: { borderColor: GREY, minBarSpacing: 0.01, lockVisibleTimeRangeOnResize: true },
  });
  const axis = chart.timeScale();
  const candles = chart.addSeries(CandlestickSeries, {
    upColor: "#fff",
    downColor: GREY,
    borderColor: GREY,
    wickColor: GREY,
    priceLineVisible: false,
    lastValueVisible: false,
  });
  const markers = createSeriesMarkers(candles, [], { autoScale: false });

  function drawTradeLines({ context }) {
    for (const trade of trades ?? []) {
      context.strokeStyle = colourOf(trade);
      context.lineWidth = trade === trades[chosen] ? 3.5 : 1.5;
      context.beginPath();
      context.moveTo(axis.logicalToCoordinate(trade.first), candles.priceToCoordinate(trade.entry));
      context.lineTo(axis.logicalToCoordinate(trade.last), candles.priceToCoordinate(trade.exit));
      context.stroke();
    }
  }
  const lines = [{ renderer: () => ({ draw: (target) => target.useMediaCoordinateSpace(drawTradeLines) }) }];
  candles.attachPrimitive({ paneViews: () => lines });

  // Each row holds the bars since the last one, the close's change, and the open, high and low less the close.
  function unpacked({ start, step, decimals, rows }) {
    let [time, close] = [start, 0];
    return rows.map(([gap, change, open, high, low]) => {
      [time, close] = [time + gap * step, close + change];
      const price = (offset) => (close + offset) / 10 ** decimals;
      return { time, open: price(open), high: price(high), low: price(low), close: price(0) };
    });
  }

  function markersOf(trade) {
    const at = (bar, price) => ({ time: bars[bar].time, price, color: colourOf(trade) });
    const arrow = trade.long ? { shape: "arrowUp", position: "atPriceBottom" } : { shape: "arrowDown", position: "atPriceTop" };
    const dot = { shape: "circle", position: "atPriceMiddle", size: 0.5 };
    return [{ ...at(trade.first, trade.entry), ...arrow }, { ...at(trade.last, trade.exit), ...dot }];
  }

  function tell(bar) {
    const here = (trade) => trade.first <= bar && bar <= trade.last;
    const trade = bar === undefined ? trades[chosen] : trades.find(here);
    part("readout").textContent = trade ? described(trade) : market.about;
  }

  function described(trade) {
    const { entry, exit, long, profit } = trade;
    const amount = Math.abs(profit).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
    const number = market.earlier + trades.indexOf(trade) + 1;
    return `Trade ${number}: ${long ? "long" : "short"} from ${entry} to ${exit}, ${profit < 0 ? "lost" : "won"} ${amount}`;
  }

  function look(from, to, margin) {
    axis.setVisibleLogicalRange({ from: from - margin, to: to + margin });
    tell();
  }

  function show(index) {
    [market, chosen] = [markets[index], undefined];
    bars = unpacked(market);
    trades = market.trades.map(([first, last, entry, exit, long, profit]) => ({ first, last, entry, exit, long, profit }));
    markers.setMarkers([]);
    candles.applyOptions({ priceFormat: { precision: market.decimals, minMove: 10 ** -market.decimals } });
    chart.applyOptions({ timeScale: { timeVisible: market.step < 86400 } });
    candles.setData(bars);
    markers.setMarkers(trades.flatMap(markersOf).sort((a, b) => a.time - b.time));
    const fitting = Math.floor(part("chart").clientWidth / 28); // more trades would hide the price
    const [from, to] = trades.length > fitting ? [trades.at(-fitting).first, trades.at(-1).last] : [0, bars.length - 1];
    look(from, to, 2 + (to - from) / 50);
  }

  function step(by) {
    chosen = chosen === undefined ? (by > 0 ? 0 : trades.length - 1) : (chosen + by + trades.length) % trades.length;
    const { first, last } = trades[chosen];
    look(first, last, Math.max(15, last - first));
  }

  chart.subscribeCrosshairMove(({ logical }) => tell(logical));
  part("symbol")?.addEventListener("change", ({ target }) => show(target.selectedIndex));
  part("previous").addEventListener("click", () => step(-1));
  part("next").addEventListener("click", () => step(1));
  part("all").addEventListener("click", () => look(0, bars.length - 1, 2 + bars.length / 50));
  show(part("symbol")?.selectedIndex ?? 0);
}
