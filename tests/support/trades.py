"""Made-up trades in the form that Jesse reports them."""


def trade_record(pnl=None, opened=0, closed=60_000, *, side="long", entry=100.0, exit=None, qty=1.0, fee=0.0, **more):
    sign = 1 if side == "long" else -1
    exit = entry + sign * (pnl + fee) / qty if exit is None else exit
    return {
        "type": side,
        "qty": qty,
        "entry_price": entry,
        "exit_price": exit,
        "opened_at": float(opened),
        "closed_at": float(closed),
        "holding_period": (closed - opened) / 1000,
        "fee": fee,
        "PNL": sign * qty * (exit - entry) - fee if pnl is None else pnl,
        **more,
    }
