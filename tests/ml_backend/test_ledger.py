import json
import sqlite3
from contextlib import closing

import pytest

from askbox.evaluation.stats import Estimate
from askbox.ml_backend.service.ledger import Ledger, RoundRecord

ROUND = {
    "fingerprint": "",
    "taught": True,
    "human_seconds": 60,
    "hard_switch": False,
    "predraw_from": None,
    "seconds": 2,
}


@pytest.mark.parametrize("released", [1, 2])
def test_a_round_of_an_earlier_format_still_opens_but_gives_no_estimate(tmp_path, released):
    ledger, estimate = Ledger(tmp_path), Estimate(70, 60, 78, drift=4)
    with closing(sqlite3.connect(ledger.path)) as db, db:
        db.execute("CREATE TABLE rounds (number INTEGER PRIMARY KEY, body TEXT NOT NULL)")
        body = json.dumps({**ROUND, "number": 1, "map50": 31.6, "error": 5})
        db.execute("INSERT INTO rounds VALUES (1, ?)", [body])
        db.execute(f"PRAGMA user_version = {released}")
    for number, each in ((2, None), (3, estimate)):
        ledger.add_round(RoundRecord(**ROUND, number=number, **RoundRecord.fields_of(each)))
    rounds = ledger.rounds()
    assert [each.map50 for each in rounds] == [31.6, None, 70]
    assert [each.estimate for each in rounds] == [None, None, estimate]
    assert str(rounds[-1]).endswith("70.0 (90% interval: 60.0 to 78.0)")
