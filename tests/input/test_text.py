"""Text that holds dates, times or numbers is read rightly or refused. Other text is a category."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import EXACT

import rforest
from rforest._estimators.access import features_of, forest_of

MOMENTS = pd.date_range("2022-11-03 06:00", periods=90, freq="149h7min")
DAYS = MOMENTS.normalize()
MINUTES = np.arange(0, 24 * 60, 17)
GERMAN = "Januar Februar März April Mai Juni Juli August September Oktober November Dezember"


def fitted(cells, **parameters):
    model = rforest.RandomForestRegressor(**EXACT | parameters)
    return model.fit(pd.DataFrame({"a": cells}), np.arange(len(cells)))


def first_feature(model, cells):
    return features_of(model, pd.DataFrame({"a": cells}))[:, 0]


def drawn(form, *ranges):
    rng = np.random.default_rng(0)
    return [form.format(*(rng.integers(*one) for one in ranges)) for _ in range(300)]


READABLE = [
    *((DAYS.strftime(form), DAYS) for form in ("%d%b%Y", "%B %d, %Y", "%a, %d-%b-%Y")),
    *((DAYS.strftime(form), DAYS.to_period("M")) for form in ("%Y-%m", "%b-%Y", "%Y %B")),
    (DAYS.to_period("Q").astype(str), DAYS.to_period("Q")),
    ([f"{one.hour}:{one:%M}" for one in MOMENTS], MOMENTS.time),
    ([f"{one:%I:%M %p}".lstrip("0") for one in MOMENTS], MOMENTS.time),
    (["12am", "9 a.m.", "12PM", "11pm"], pd.to_datetime([0, 9, 12, 23], unit="h").time),
    ([f"{3 * n // 60}:{3 * n % 60:02}:00" for n in MINUTES], pd.to_timedelta(3 * MINUTES, "min")),
    (["-0:00:30", "2:00:00", "1 day, 0:00:01"], pd.to_timedelta([-30, 7200, 86401], "s")),
]


@pytest.mark.parametrize(("cells", "values"), READABLE, ids=[cells[0] for cells, _ in READABLE])
def test_forms_with_one_meaning_are_read(cells, values):
    model, clean = fitted(cells), fitted(values)
    assert forest_of(model).schema == forest_of(clean).schema
    assert_array_equal(first_feature(model, cells), first_feature(clean, values))


FORMS = [
    *("%d.%m.%y", "%m-%d-%y", "%y/%m/%d", "%d %m %Y", "%Y_%m_%d", "%d%b%y", "%b-%y", "%a %d %b"),
    *("%m/%Y", "%m/%y", "%d/%m", "%G-W%V", "%YM%m", "%Y年%m月%d日", "%Y%m%dT%H%M", "%Y%m%d-%H%M%S"),
    *("[%d/%b/%Y:%H:%M:%S +0100]", "%d%b%Y:%H:%M:%S", "%a %b %d %H:%M:%S CET %Y", "%Y-%m-%d %H"),
    *("%Y-%m-%d %H:%M:%S UTC", "%H:%M Uhr", "%Hh%M", "%M:%S.5", "%a %H:%M", "%I.%M %p"),
    *("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)", "%H.%M.%S", "Mo, %d.%m.%y"),
]
DOUBTFUL = [
    *(list(MOMENTS.strftime(form)) for form in FORMS),
    [f"{day.day}.{day.month}.{day:%y}" for day in DAYS],
    [f"{day.day}. {GERMAN.split()[day.month - 1]} {day.year}" for day in DAYS],
    [f"Q{day.quarter}-{day:%y}" for day in DAYS],
    [f"{n // 60}:{n % 60:02}" for n in 2 * MINUTES],
    [f"{n // 60}h {n % 60}m" for n in MINUTES[:5]],
    [f"{n} min" for n in MINUTES],
    ["3:45", "12:10", "1:02:03"],
    ["07", *map(str, range(50))],
    list(DAYS.strftime("%Y%m%d%H%M%SZ")),
    [f"{n / 4} kg" for n in MINUTES],
    [f"P{n // 12}Y{n % 12}M" for n in MINUTES],
    [*DAYS.strftime("%d.%m.%y"), *(f"see note {n}" for n in range(9))],
    [day.encode() for day in DAYS.strftime("%d.%m.%y")],
]


@pytest.mark.parametrize("cells", DOUBTFUL, ids=lambda cells: ascii(cells[0]))
def test_other_forms_are_refused_by_name(cells):
    for column in cells, [*cells, "unknown"]:
        with pytest.raises(ValueError, match=r"column 'a' holds text.*categorical_features"):
            fitted(column)


CATEGORIES = {
    "census ages": [f"{low} to {low + 4} years" for low in range(0, 110, 5)],
    "slots": ["08:00-10:00", "10:00-12:00", "9am-12pm", "12pm to 3pm"],
    "rooms": ["1 bed 1 bath", "2 bed 1 bath"],
    "addresses": [f"{number} Broadway" for number in range(1, 30)],
    "floors": [f"{number}th" for number in range(4, 30)],
    "ratios and offsets": ["50:50", "60:40", "+01:00", "-05:00"],
    "flats": [f"{number}{door}" for number in range(1, 30) for door in "ax"],
    "months": list(DAYS.strftime("%B")),
    "weekdays": list(DAYS.strftime("%a")),
    "quarters": ["Q1", "Q2", "Q3", "Q4"],
    "seasons": [f"{n}-{n - 1999:02}" for n in range(2000, 2013)],
    "versions": drawn("{}.{}.{}", (1, 5), (0, 13), (0, 20)),
    "few versions": ["3.9.18", "3.10.12", "3.11.10"],
    "tags": drawn("v{}.{}.{}", (1, 5), (1, 13), (10, 20)),
    "hosts": drawn("192.168.{}.{}", (100, 256), (100, 256)),
    "ports": drawn("10.1.12.{}:8080", (1, 256)),
    "devices": drawn("00:14:22:{:02x}:{:02x}:{:02x}", *[(0, 256)] * 3),
    "phones": drawn("+34 {} {} {}", *[(100, 999)] * 3),
    "dotted phones": drawn("555.{}.{}", (100, 999), (1000, 9999)),
    "postcodes": drawn("{} AB", (1000, 9999)),
    "diagnoses": drawn("E{}.{}", (10, 15), (0, 10)),
    "scores": drawn("{}:{}", (0, 14), (0, 14)),
    "few scores": ["12:10", "11:13", "2:1"],
    "results": drawn("{}-{}", (0, 9), (0, 9)),
    "ages": [f"{n}-{n + 4} years" for n in range(0, 120, 5)],
    "bands": [f"{n}-{n + 4}" for n in range(0, 120, 5)],
    "tickets": drawn("2023-{:04}", (1, 999)),
    "order lines": drawn("{}-{:02}", (1000, 1500), (1, 9)),
    "seats": drawn("{}A", (1, 40)) + drawn("{}D", (1, 40)),
    "houses": drawn("{}", (1, 40)) + drawn("{}b", (1, 40)),
    "terms": ["36 months", "60 months"],
    "fractions": ["1/2", "3/4", "3/16"],
    "notes": drawn("called the customer back at {}:30", (8, 18)),
}


@pytest.mark.parametrize("name", CATEGORIES)
def test_labels_with_digits_are_categories(name):
    assert fitted(CATEGORIES[name] * 2).categories_ == {"a": sorted(set(CATEGORIES[name]))}


@pytest.mark.parametrize("piece", ["1", "-", " ", "1,", "1h", "1:", "P1"])
def test_a_huge_cell_is_a_level(piece):
    """In quadratic time, these would take hours."""
    cells = ["a", "b", piece * 500_000 + "x!"] * 2
    assert set(fitted(cells).categories_["a"]) == set(cells)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("labels", [["007", "7", "8"], [str(10**18 + n) for n in range(3)]])
def test_whole_labels_of_one_number_stay_distinct(labels, dtype):
    model = fitted(pd.Series(labels * 2, dtype=dtype))
    assert model.categories_ == {"a": labels}
    assert model.predict([{"a": label} for label in labels]).tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize("labels", [["3.1", "3.10", "3.9"], [10**18, 10**18 + 1, 10**18 + 2]])
def test_a_category_type_keeps_its_labels_apart(labels):
    assert fitted(pd.Categorical(labels * 2)).categories_ == {"a": labels}


def test_decimals_that_may_be_labels_or_prices_are_refused():
    message = r"\('3.10' in row 2\). If it is the same number as '3.1'.*categorical_features"
    with pytest.raises(ValueError, match=message):
        fitted(["3.1", "3.9", "3.10"])
    declared = fitted(["3.1", "3.9", "3.10"], categorical_features=["a"])
    assert first_feature(declared, ["3.1", "3.10", "3.9"]).tolist() == [0, 1, 2]


def test_numbers_from_several_writers_stay_numbers():
    cells = ["2", "2.0", "+2", " 2.00", 2, ".5", "0.5", "0", "-0.0", "nan", "NaN"]
    assert_array_equal(first_feature(fitted(cells), cells), list(map(float, cells)))
