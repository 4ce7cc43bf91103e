"""What happened to objects. A change passes `entries`, `batches`, `recording` and `spans`, and `queries` finds it."""
