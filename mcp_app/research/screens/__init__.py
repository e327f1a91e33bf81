"""One strategy on each of many symbols and timeframes, each from a wallet of its own."""
