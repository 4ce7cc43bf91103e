from bcs_sync.web.page.status_cache import Trends


def status(*targets):
    def cluster(staleness, pending):
        return {
            "targets": [{"target": "storage", "staleness_seconds": staleness, "pending": pending, "lag_seconds": 0}]
        }

    return {"clusters": [cluster(*each) for each in targets]}


def plotted(*looks):
    trends = Trends()
    for time, targets in looks:
        trends.add(time, status(*targets))
    return [
        (each["time"], each["staleness"].get("storage"), each["pending"].get("storage")) for each in trends.as_json()
    ]


def test_staleness_is_the_worst_clusters_and_the_backlog_is_that_of_all():
    assert plotted((0, [(1, 10), (7, 5), (None, 0)])) == [(0, 7, 15)]


def test_a_short_peak_stays_and_the_last_point_is_the_present():
    assert plotted((0, [(1, 0)]), (2, [(9, 40)]), (4, [(1, 0)])) == [(0, 9, 40), (4, 1, 0)]


def test_a_time_without_redis_is_a_gap():
    assert plotted((0, [(1, 0)]), (20, []), (40, [(1, 0)]))[1] == (20, None, None)


def test_what_is_older_than_an_hour_goes():
    assert [time for time, *_ in plotted((0, [(1, 0)]), (100, [(1, 0)]), (3650, [(1, 0)]))] == [100, 3650]
