// Runs Pine scripts in PineTS on candles read from stdin, and writes their trades and plots to stdout.
// PineTS is AGPL, so it lives only in this process, which tests start.
import { readFileSync } from "node:fs";
import { PineTS } from "pinets";

const { bars, minutes, tick, scripts } = JSON.parse(readFileSync(0, "utf8"));

function candles(timeframe) {
  const length = 60000 * (timeframe.endsWith("D") ? 1440 * (parseInt(timeframe) || 1) : Number(timeframe));
  const merged = [];
  for (const [time, open, close, high, low, volume] of bars) {
    const openTime = time - (time % length);
    const last = merged.at(-1);
    if (last?.openTime === openTime) {
      Object.assign(last, { close, high: Math.max(last.high, high), low: Math.min(last.low, low) });
      last.volume += volume;
    } else {
      merged.push({ openTime, closeTime: openTime + length, open, close, high, low, volume });
    }
  }
  return merged;
}

const symbol = { ticker: "LOCAL", tickerid: "LOCAL", type: "crypto", timezone: "Etc/UTC", session: "24x7" };
const provider = {
  configure() {},
  getMarketData: async (_, timeframe) => candles(timeframe),
  getSymbolInfo: async () => ({ ...symbol, currency: "USD", pointvalue: 1, mintick: tick, mincontract: 1e-8 }),
};

const answers = [];
for (const code of scripts) {
  try {
    const run = await new PineTS(provider, "LOCAL", String(minutes)).run(code);
    const plots = Object.entries(run.plots).map(([name, plot]) => [name, plot.data?.map((point) => point.value)]);
    answers.push({
      trades: [...run.strategy.closedtrades, ...run.strategy.opentrades],
      plots: Object.fromEntries(plots),
      alerts: run.alerts,
    });
  } catch (error) {
    answers.push({ error: String(error.stack).split("\n").slice(0, 2).join(" ").slice(0, 400) });
  }
}
process.stdout.write(JSON.stringify(answers));
