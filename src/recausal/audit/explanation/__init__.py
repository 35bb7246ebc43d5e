"""What a ranker favours, in terms that people read: the parts of `fit`."""
