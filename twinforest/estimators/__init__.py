"""What users call: one class in each module. `shared` has the behaviour that several of them have in common."""
