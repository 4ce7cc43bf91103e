"""What happened to objects. A change passes `entries`, `queue`, `recorder` and `spans`, and `queries` finds it."""
