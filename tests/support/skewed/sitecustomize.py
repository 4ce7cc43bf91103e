"""With this folder on PYTHONPATH, a process's clock is CLOCK_AHEAD seconds ahead. libfaketime hangs Python 3.11."""

import datetime
import os
import time

_AHEAD, _time, _datetime = float(os.environ["CLOCK_AHEAD"]), time.time, datetime.datetime


class _AnyDatetime(type):
    def __instancecheck__(cls, value):
        return isinstance(value, _datetime)


class _Datetime(_datetime, metaclass=_AnyDatetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)


time.time = lambda: _time() + _AHEAD
datetime.datetime = _Datetime
