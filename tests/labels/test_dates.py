from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from artex_scale import ArtexError
from artex_scale.labels.label_dates import ALWAYS, parse_label_date, periods_of


def spans(scene_days=(), **columns):
    count = len(next(iter(columns.values())))
    return list(map(str, periods_of(columns, count, "a.csv", scene_days).distinct()))


@pytest.mark.parametrize(
    "value",
    [
        *(date(2024, 5, 13), datetime(2024, 5, 13, 23, 50), 20240513, 20240513.0, 45425),
        *("2024-05-13", "2024/5/13", "2024-05-13T05:11:22Z", "20240513T051122", "1715577082000"),
        *("13.05.2024", "13/5/24", "5/13/2024 5:11 AM", "13-May-24", "Monday, May 13, 2024"),
    ],
    ids=str,
)
def test_every_spelling_of_a_day(value):
    assert spans(Date=[value, None, "NA", "<Null>"]) == ["2024-05-13"]


def test_months_years_and_open_ends():
    assert spans(date=["2024-02", 2023, "March 2024"]) == [
        "2023-01-01/2023-12-31",
        "2024-02-01/2024-02-29",
        "2024-03-01/2024-03-31",
    ]
    found = spans(start_date=["2024-05", None, "2024-07-01"], end=["2024-06", "2024-01-05", None])
    assert found == ["../2024-01-05", "2024-05-01/2024-06-30", "2024-07-01/.."]


def test_a_span_of_kml_has_a_beginning():
    assert spans(begin=["2024-05-01"], end=["2024-05-15"]) == ["2024-05-01/2024-05-15"]


def test_day_or_month_first_is_settled_by_evidence_or_refused():
    assert spans(date=["05/06/2024", "13/06/2024"]) == ["2024-06-05", "2024-06-13"]
    assert spans(date=["05/06/2024", "05/13/2024"]) == ["2024-05-06", "2024-05-13"]
    assert spans([date(2024, 5, 6)], date=["05/06/2024"]) == ["2024-05-06"]
    with pytest.raises(ArtexError, match=r"'05/06/2024'.*day or its month first"):
        spans([date(2024, 5, 6), date(2024, 6, 5)], date=["05/06/2024"])


def test_the_option_takes_a_day_a_span_or_all():
    assert str(parse_label_date(date(2024, 5, 13))) == "2024-05-13"
    assert str(parse_label_date("2024-05-01/2024-06")) == "2024-05-01/2024-06-30"
    assert parse_label_date("All") == ALWAYS
    for wrong in ("05/06/2024", "2024-13-01", "soon", "2024-06/2024-05"):
        with pytest.raises(ArtexError, match="--label-date"):
            parse_label_date(wrong)


@given(st.lists(st.sampled_from([*"0129/-.: T", "2024", "May", "UTC", "1e9", "٣"])).map("".join))
def test_any_text_gives_days_or_a_sentence(text):
    try:
        outcome = len(spans(date=[text])) <= 1
    except ArtexError as error:
        outcome = str(error).startswith("a.csv has")
    assert outcome
