import signal
import time

import pytest

from raycmax.driver.cli.signals import Interrupted, interruptible


def replaced():
    try:
        signal.raise_signal(signal.SIGTERM)
    except BaseException:
        raise TypeError("a library's own error") from None


def dropped():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    Finalised()
    time.sleep(30)


@pytest.mark.parametrize("lose", [replaced, dropped])
def test_a_signal_is_not_lost_wherever_it_lands(lose):
    with pytest.raises(Interrupted) as raised, interruptible():
        lose()
    assert raised.value.args == (signal.SIGTERM,)


def test_an_error_without_a_signal_stays_one():
    with pytest.raises(ZeroDivisionError), interruptible():
        divmod(1, 0)
