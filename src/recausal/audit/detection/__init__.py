"""Whether a ranker changed: the tests behind `change`, `watch`, `compare` and `plan`."""
