from collections import Counter

from tests.compat import support


def test_the_support_page_is_current():
    assert support.PAGE.read_text() == support.page(), "run `make docs`"


def test_nine_in_ten_imports_of_public_projects_are_provided():
    counts = Counter(support.import_statuses().values())
    assert counts[support.WORKS] >= 0.9 * counts.total()


def test_the_most_pinned_releases_are_verified_by_a_recording():
    wanted = "19.09.1 19.11.1 19.11.6 20.01.1 20.02.4 20.06 20.07 20.12 21.04.2 21.05 21.12 22.04"
    assert set(wanted.split()) <= {it.name for it in support.recorded_releases()}
