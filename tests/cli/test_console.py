import logging

import numba

from artex_scale.cli import console


def test_a_log_gets_the_speed_and_the_time_left_now_and_then(monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    clock = [0]
    monkeypatch.setattr(console.time, "monotonic", lambda: clock[0])
    with console.progress_bars() as progress:
        for clock[0] in range(0, 14, 2):
            progress("Mapping", clock[0] * 5_000_000, 200_000_000)
    assert caplog.messages == ["Mapping: 25%, 5 Mpx/s, 0:00:30 left"]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(console.sys.stderr, "isatty", lambda: True)
    with console.progress_bars() as progress:
        progress("[Mapping]", 0, 40_000)
        progress("[Mapping]", 20_000, 40_000)
    shown = capsys.readouterr()
    assert all(part in shown.err for part in ("[Mapping]", "50%", "Mpx/s"))
    assert not shown.out


def test_compiling_is_announced_once(caplog):
    caplog.set_level(logging.INFO, "artex_scale")
    with console.computing():
        double = numba.njit(lambda x: 2 * x)
        assert (double(1), double(1.5)) == (2, 3)
    assert caplog.text.count("Compiling") == 1


def test_each_fault_is_logged_with_its_traceback(capsys):
    with console.messages():
        for text in "xy":
            try:
                int(text)
            except ValueError:
                console.log.exception("It failed.")
    assert capsys.readouterr().err.count("int(text)") == 2
