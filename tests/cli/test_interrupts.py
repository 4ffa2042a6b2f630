import signal
import time

from streams.cli import reporting_errors


def test_ctrl_c_stops_a_command_even_if_it_lands_in_a_finalizer(capsys, request):
    # A shell starts a job in the background with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def work():
        Interrupted()
        for _ in range(500):
            time.sleep(0.01)

    assert reporting_errors("streams", work) == 130
    assert capsys.readouterr().err == "streams: interrupted\n"
