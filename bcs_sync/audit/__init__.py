"""Who did what to the fleet. An entry passes `entries`, `queue` and `recorder`, and `queries` finds it."""
