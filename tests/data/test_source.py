import threading
import time

import numpy as np
import pytest

from jaxglm.data.rows import Rows


def test_an_interrupt_stops_every_lane():
    rows, done = Rows((np.ones(1),)), []

    def work(task):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.01)
        done.append(task)

    with pytest.raises(KeyboardInterrupt):
        rows.sum(work, range(2000))
    rows.sum(np.asarray, range(2000))  # This waits for the same threads.
    assert len(done) < 500
