import resource
import signal
import xml.etree.ElementTree as ElementTree
from pathlib import Path


def failures_in(path):
    cases = ElementTree.parse(path).iter("testcase")
    return {case.get("name"): case.find("failure") is not None for case in cases}


def test_an_expectation_is_a_test_case(peerlane):
    peerlane("bench --ios 2000 --expect iops>1k --expect p99<1us --junit j.xml", code=1)
    assert failures_in("j.xml") == {
        "random reads of 4 KiB": False,
        "iops>1k": False,
        "p99<1us": True,
    }


def test_compare_fails_only_on_a_regression_beyond_the_tolerance(peerlane):
    peerlane("bench --ios 5000 --json base.json")
    peerlane("bench --ios 5000 --set ssd.lanes=2 --json <half>.json")
    assert "WORSE" in peerlane("compare base.json <half>.json --junit j.xml", code=1).stdout
    assert failures_in("j.xml")["iops"]
    peerlane("compare <half>.json base.json")
    peerlane("compare base.json <half>.json --tolerance 150%")
    peerlane("compare base.json j.xml", code=2)


def test_compare_does_not_pass_a_failed_run(peerlane):
    peerlane("bench --ios 500 --json base.json")
    peerlane("bench --ios 500 --expect iops>1G --json failed.json", code=1)
    assert "the run failed" in peerlane("compare base.json failed.json", code=1).stdout


def test_a_full_disk_leaves_the_good_result(peerlane):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    peerlane("bench --ios 10 --json result.json")
    good = Path("result.json").read_text()
    ending = peerlane("bench --ios 20 --json result.json", code=2, preexec_fn=fill_disk)
    assert "cannot write" in ending.stderr
    assert Path("result.json").read_text() == good
    assert [path.name for path in Path().iterdir()] == ["result.json"]
